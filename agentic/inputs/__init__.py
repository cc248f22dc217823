"""A task's input: references, conversion, validation and the envelope."""

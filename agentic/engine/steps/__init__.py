"""The kinds of step: one class for each."""

"""The JSON Schemas of what we store and read."""

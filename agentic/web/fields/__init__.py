"""Form fields from a JSON Schema, and JSON values from what was typed in them."""

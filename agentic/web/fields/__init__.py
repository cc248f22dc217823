"""Form fields from a JSON Schema, and JSON values from what was typed in them."""

from agentic.web.fields.field import Field
from agentic.web.fields.forms import answer_field, answer_value, changed_values, parameter_fields
from agentic.web.fields.shape import ABSENT

__all__ = ["ABSENT", "Field", "answer_field", "answer_value", "changed_values", "parameter_fields"]

"""JSON and YAML as people write them, read into strict JSON values."""

from agentic.formats.files import Document, open_document, read_document, read_text
from agentic.formats.json_text import parse_json
from agentic.formats.yaml_text import parse_yaml

__all__ = ["Document", "open_document", "parse_json", "parse_yaml", "read_document", "read_text"]

"""The JSON Schemas of what we store and read. Each file stands alone."""

import json
from importlib.resources import files
from typing import Any

from agentic.errors import NotFound
from agentic.text import suggest

_SUFFIX = ".schema.json"


def load(name: str) -> dict[str, Any]:
    """A fresh copy of a schema, such as "envelope", "event", "request" or "record"."""
    shipped = {
        file.name.removesuffix(_SUFFIX): file
        for file in files(__name__).iterdir()
        if file.name.endswith(_SUFFIX)
    }
    if name not in shipped:
        raise NotFound(f"there is no schema {name!r}; {suggest(str(name), sorted(shipped))}")
    schema: dict[str, Any] = json.loads(shipped[name].read_text(encoding="utf-8"))
    return schema

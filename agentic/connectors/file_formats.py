"""Which format a file has, and the text of those that need little code."""

from __future__ import annotations

import io
import json
from pathlib import PurePath
from typing import Any, Literal

from agentic import strict_json
from agentic.errors import InputError
from agentic.formats.source import unreadable

Format = Literal["json", "jsonl", "yaml", "csv", "tsv"]

_BY_SUFFIX: dict[str, Format] = {
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".yaml": "yaml",
    ".yml": "yaml",
    ".csv": "csv",
    ".tsv": "tsv",
}


def format_of(path: str) -> Format:
    if found := _BY_SUFFIX.get(PurePath(path).suffix.lower()):
        return found
    raise InputError(f"{path!r} ends in none of {', '.join(_BY_SUFFIX)}; pass format=")


def parse_json_lines(text: str, source: str) -> list[Any]:
    values = []
    # Not splitlines: a JSON string may hold U+2028.
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        try:
            if line.strip():
                values.append(strict_json.parse(line.rstrip("\n")))
        except strict_json.NotJson as error:
            why = str(error)
            if isinstance(syntax := error.__context__, json.JSONDecodeError):
                why = f"{syntax.msg} (column {syntax.colno}); put one whole JSON value on each line"
            raise unreadable(source, number, why) from None
    return values


def dump_json_lines(values: Any) -> str:
    if not isinstance(values, list):
        raise InputError("JSON Lines takes a list, with one item for each line; or write .json")
    return "".join(f"{strict_json.dumps(value)}\n" for value in values)


def _with_point(number: float) -> str:
    """To a reader of YAML 1.1, 1e-05 is text."""
    text = repr(number)
    return text if "." in text else text.replace("e", ".0e")


def dump_yaml(value: Any) -> str:
    from ruamel.yaml import YAML
    from ruamel.yaml.representer import SafeRepresenter

    class Quoting(SafeRepresenter):
        """Quoted, `no` and `2024-01-01` are text to readers of every YAML version."""

    Quoting.add_representer(
        str, lambda self, text: self.represent_scalar("tag:yaml.org,2002:str", text, style='"')
    )
    Quoting.add_representer(
        float, lambda self, n: self.represent_scalar("tag:yaml.org,2002:float", _with_point(n))
    )
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.Representer = Quoting
    yaml.default_flow_style, yaml.width = False, strict_json.MAX_BYTES
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(strict_json.copy(value), text)
    return text.getvalue()

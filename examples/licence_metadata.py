"""What the installed packages say about their licences."""

import hashlib
import json
import re
import warnings
from importlib import metadata
from pathlib import Path

from pydantic import BaseModel

_LICENCE_FILE = re.compile(r"(third.?party.?)?(licen[cs]e|copying|notice)", re.IGNORECASE)
_CODE = {".py", ".pyc", ".pyi", ".pyd", ".so", ".js", ".json"}


class Package(BaseModel):
    name: str
    version: str
    expression: str
    field: str
    classifiers: list[str]
    texts: dict[str, str]


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def installed() -> dict[str, metadata.Distribution]:
    """By normalised name. Of two copies on the path, the one that `import` finds."""
    found: dict[str, metadata.Distribution] = {}
    for distribution in metadata.distributions():
        if name := distribution.metadata.json.get("name"):
            found.setdefault(re.sub(r"[-_.]+", "-", str(name)).lower(), distribution)
        else:
            folder = distribution.locate_file("")
            warnings.warn(f"a package in {folder} has no name, so it is not audited", stacklevel=1)
    return dict(sorted(found.items()))


def fingerprint() -> str:
    """Changes when a package comes, goes or changes. RECORD holds the hash of each of its files."""
    files = ("METADATA", "PKG-INFO", "RECORD")
    return digest([found.read_text(file) for found in installed().values() for file in files])


def read(name: str) -> Package:
    """Read a package's metadata and licence texts."""
    distribution = metadata.distribution(name)
    fields = distribution.metadata
    paths_by_text: dict[str, str] = {}
    for file in distribution.files or ():
        is_declared = file.parts[0].endswith(".dist-info") and file.parts[1:2] == ("licenses",)
        is_named = _LICENCE_FILE.match(file.name) and file.suffix not in _CODE
        if (is_declared or is_named) and (path := Path(file.locate())).is_file():
            text = path.read_text(encoding="utf-8", errors="replace").strip("\n")
            paths_by_text.setdefault(text, str(file))
    return Package(
        name=fields["Name"],
        version=fields.get_all("Version", ["unknown"])[0],
        expression=fields.get_all("License-Expression", [""])[0].strip(),
        field=fields.get_all("License", [""])[0],
        classifiers=[c for c in fields.get_all("Classifier", []) if c.startswith("License ::")],
        texts={path: text for text, path in paths_by_text.items() if text.strip()},
    )

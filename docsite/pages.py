"""The site's pages: docs/, and all that its links reach elsewhere in the repository.

Links are written for a git host. Here each is pointed at the page that stands for its target.
"""

import posixpath
import re
from pathlib import Path

_CODE_OR_LINK = re.compile(r"^```.*?^```$|`[^`\n]*`|\]\((?P<link>[^)\s:]+)\)", re.M | re.S)
_TABLE_ROW = re.compile(r"^\| .*", re.M)
_CODE = re.compile(r"`[^`]*`")
_IMAGES = {".png", ".svg"}
_LANGUAGES = {".py": "python", ".json": "json", ".toml": "toml", ".sql": "sql"}


def gather(root: Path) -> dict[str, str | bytes]:
    """The content of each page and image, by its path in the site."""
    site: dict[str, str | bytes] = {}
    waiting = sorted(root.glob("docs/*.md"))
    while waiting:
        source = waiting.pop()
        if (name := _name(source, root)) in site:
            continue
        if source.suffix in _IMAGES:
            site[name] = source.read_bytes()
        else:
            site[name], targets = _relinked(source, root)
            waiting += targets
    return site


def navigation(index: str) -> list[dict]:
    """A group for each heading of the index, with the pages in its table."""
    groups: list[dict] = [{"Home": "index.md"}]
    for section in index.split("\n## ")[1:]:
        rows = re.findall(r"^\| \[(.+?)\]\((.+?)\)", section, re.M)
        groups.append({section.partition("\n")[0]: [{title: page} for title, page in rows]})
    return groups


def _name(source: Path, root: Path) -> str:
    name = source.relative_to(root).as_posix().removeprefix("docs/")
    if source.is_dir():
        return f"{name}/index.md"
    if name == "README.md":  # Under its own name it would take the index's place.
        return "about.md"
    return name if source.suffix in {".md", *_IMAGES} else f"{name}.md"


def _markdown(source: Path, root: Path) -> str:
    title = f"# `{source.relative_to(root).as_posix()}`\n\n"
    if source.is_dir():
        files = [each.name for each in source.iterdir() if each.suffix in {".md", *_LANGUAGES}]
        return title + "".join(f"- [`{name}`]({name})\n" for name in sorted(files))
    text = source.read_text(encoding="utf-8")
    if source.suffix == ".md":
        return text
    return f"{title}``````{_LANGUAGES.get(source.suffix, 'text')}\n{text}\n``````\n"


def _relinked(source: Path, root: Path) -> tuple[str, list[Path]]:
    text, targets = _markdown(source, root), []
    if source.is_file() and source.suffix != ".md":
        return text, targets

    def relink(match: re.Match[str]) -> str:
        path, mark, anchor = (match["link"] or "").partition("#")
        if not path:
            return match[0]
        target = ((source if source.is_dir() else source.parent) / path).resolve()
        if not (target.exists() and target.is_relative_to(root)):
            raise SystemExit(f"{source.relative_to(root)}: the link to {path} leads nowhere")
        targets.append(target)
        here = posixpath.dirname(_name(source, root)) or "."
        return f"]({posixpath.relpath(_name(target, root), here)}{mark}{anchor})"

    # In a table, a git host needs a bar in code escaped. Here the backslash would show.
    text = _TABLE_ROW.sub(lambda row: _CODE.sub(lambda c: c[0].replace(r"\|", "|"), row[0]), text)
    return _CODE_OR_LINK.sub(relink, text), targets

"""`python -m docsite`: build the site in build/docs/site. A broken link or anchor fails it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from docsite import ROOT, api, pages


def build(folder: Path, manual: dict[str, str | bytes], navigation: list[dict]) -> int:
    """Render these pages into `folder`/site, and give Zensical's exit code."""
    for name, content in manual.items():
        path = folder / "pages" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    settings = {"INHERIT": str(ROOT / "docsite" / "zensical.yml"), "nav": navigation}
    (config := folder / "mkdocs.yml").write_text(json.dumps(settings), encoding="utf-8")
    command = [sys.executable, "-m", "zensical", "build", "--strict", "--config-file", config]
    return subprocess.run(command, cwd=ROOT).returncode


def main() -> int:
    folder = ROOT / "build" / "docs"
    shutil.rmtree(folder, ignore_errors=True)
    manual = pages.gather(ROOT)
    reference = str(manual["reference.md"])
    sections = api.sections(reference)
    manual["reference.md"] = api.with_links(reference)
    manual |= {section.page: section.markdown() for section in sections}
    manual["site.css"] = (ROOT / "docsite" / "site.css").read_bytes()
    navigation = pages.navigation(str(manual["index.md"]))
    navigation.insert(-1, {"API reference": [{each.title: each.page} for each in sections]})
    if (code := build(folder, manual, navigation)) == 0:
        print("To read it: python -m http.server --bind 127.0.0.1 --directory build/docs/site")
    return code


if __name__ == "__main__":
    sys.exit(main())

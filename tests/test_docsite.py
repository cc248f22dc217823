"""The site has every page that a link reaches and every public name, and is built strictly."""

from importlib import import_module

import pytest

import agentic
from docsite import ROOT, api, pages
from docsite.__main__ import build


def repository(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    return root.resolve()


def test_links_out_of_the_manual_lead_to_pages_of_the_site(tmp_path):
    files = {
        "docs/index.md": "[why](../adrs/1.md#so) [all](../examples) `[code](no.md)` [top](#top)",
        "adrs/1.md": "[back](../docs/index.md) [`README`](../README.md) [web](https://a.example)",
        "README.md": "[terms](LICENSE)",
        "LICENSE": "MIT",
        "examples/pay.py": "tasks[0](amount)",
    }
    site = pages.gather(repository(tmp_path, files))
    assert site.pop("index.md") == (
        "[why](adrs/1.md#so) [all](examples/index.md) `[code](no.md)` [top](#top)"
    )
    assert site.pop("adrs/1.md") == (
        "[back](../index.md) [`README`](../about.md) [web](https://a.example)"
    )
    assert site.pop("about.md") == "[terms](LICENSE.md)"
    assert "(pay.py.md)" in site.pop("examples/index.md")
    assert "python\ntasks[0](amount)\n" in site.pop("examples/pay.py.md")
    assert list(site) == ["LICENSE.md"]


def test_a_bar_in_a_table_loses_its_backslash_only_in_code(tmp_path):
    site = pages.gather(repository(tmp_path, {"docs/index.md": r"| `A \| B` | a \| b |"}))
    assert site["index.md"] == r"| `A | B` | a \| b |"


@pytest.mark.parametrize("link", ["../examples/gone.py", "../.."])
def test_a_link_to_no_file_of_the_repository_stops_the_build(tmp_path, link):
    with pytest.raises(SystemExit, match=f"docs/index.md: the link to {link} leads nowhere"):
        pages.gather(repository(tmp_path, {"docs/index.md": f"[it]({link})"}))


def test_zensical_fails_on_a_broken_anchor(tmp_path, capfd):
    manual = {"index.md": "# Home\n\n[good](#home) [bad](#nowhere)\n"}
    assert build(tmp_path, manual, [{"Home": "index.md"}]) != 0
    assert "1 issue found" in "".join(capfd.readouterr())


def test_the_api_reference_has_each_public_name_once():
    sections = api.sections((ROOT / "docs" / "reference.md").read_text(encoding="utf-8"))
    shown = [(each.module, name) for each in sections for name in each.names]
    assert sorted(name for module, name in shown if module == "agentic") == agentic.__all__
    objects = [id(getattr(import_module(module), name)) for module, name in shown]
    assert len(objects) == len(set(objects))

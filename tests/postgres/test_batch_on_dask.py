import json
import sys
from pathlib import Path

import pytest

from agentic import HumanInterventionPortal, Runs
from agentic.stores import MemoryStore
from agentic.testing import ScriptedPerson, answer
from examples.batch_extraction import plan
from tests.support import run_script

ROOT = Path(__file__).parents[2]
SOURCES = {"good": '"""Brew a café. More."""', "terse": '"""Stuff"""', "bare": "x = 1"}


def test_the_batch_example_gives_the_same_report_on_postgres_and_dask(store, tmp_path):
    pytest.importorskip("distributed")
    from agentic.executors.dask import connected

    (folder := tmp_path / "sources").mkdir()
    for name, source in SOURCES.items():
        (folder / f"{name}.py").write_text(source, encoding="utf-8")
    target = f"{ROOT / 'examples/batch_extraction.py'}:plan"
    with connected(n_workers=1, threads_per_worker=2) as client:
        client.get_task_stream()  # starts the recording
        executor = f"dask:{client.scheduler.address}"
        command = [sys.executable, "-m", "agentic", "run", target, "--executor", executor]
        options = ["--run-id", "batch", "--input", f"folder={folder}", "--json"]
        first = run_script(command, *options, cwd=tmp_path)
        assert json.loads(first.stdout)["status"] == "waiting", first.stderr
        portal = HumanInterventionPortal(store)
        [request] = portal.pending()
        portal.answer(request.id, "Keeps stuff")
        second = run_script(command, *options, cwd=tmp_path)
        assert second.returncode == 0, second.stdout + second.stderr
        on_dask = [entry["key"].rpartition("-")[0] for entry in client.get_task_stream()]

    assert sum("extract" in name for name in on_dask) == len(SOURCES)
    memory = MemoryStore()
    person = ScriptedPerson({"review[terse]": answer("Keeps stuff")}, store=memory)
    locally = plan.run({"folder": str(folder)}, store=memory, observers=[person])
    report = Runs(store).get("batch").outputs["report"]
    assert report == locally.outputs["report"]
    assert report["summaries"] == {"good": "Brew a café", "terse": "Keeps stuff"}
    assert list(report["failed"]) == ["bare"]

import json

from agentic import File, Runs, ask
from tests.support import single


def two() -> dict[str, File]:
    return {"a": File.of(b"first"), "b": File.of(b"second")}


def test_save_writes_a_new_file_and_replaces_none(cli, project):
    single(two).run(run_id="r")
    assert "--at: a, b" in cli("save", "r", "t", "out", code=2).output
    cli("save", "r", "t", "out", "--at", "b")
    assert "choose a new path" in cli("save", "r", "t", "out", "--at", "a", code=2).output
    assert (project / "out").read_bytes() == b"second"


def test_delete_erases_only_an_ended_run(cli):
    single(two).run(run_id="ended")
    single(ask("Go?")).run(run_id="waits")
    assert "cancel it first" in cli("delete", "waits", code=2).output
    assert json.loads(cli("delete", "ended", "--json").stdout) == {"deleted": "ended"}
    assert [run.run_id for run in Runs().list()] == ["waits"]

import pytest

from agentic import HumanInterventionPortal
from agentic.testing import Recorder, ScriptedPerson, approve, check_replay, reject
from examples.tool_agent import FOLDER, agent

GOAL = {"goal": "Tidy up."}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FOLDER.mkdir(parents=True)
    for name in ("a.tmp", "b.tmp", "keep.txt"):
        (FOLDER / name).touch()
    return FOLDER


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_the_script_streams_and_deletes_only_after_approval(user):
    script, folder = user.examples / "tool_agent.py", user.folder / FOLDER
    assert "Let me look.\ndraft.tmp can go.\nThe run is waiting." in user.python(script).stdout
    assert names(folder) == ["draft.tmp", "notes.txt"]
    portal = HumanInterventionPortal(user.folder / ".agentic/agentic.db")
    [request] = portal.pending()
    portal.approve(request.id)
    assert user.python(script).stdout.splitlines()[1:] == [
        "I deleted 1 of 1.",
        "The run is completed.",
    ]
    assert names(folder) == ["notes.txt"]


def test_text_arrives_in_pieces_and_the_deletions_are_asked_about_together(folder):
    recorder, portal = Recorder(), HumanInterventionPortal()
    requests = agent.run(GOAL, run_id="r", observers=[recorder]).requests
    assert [event.args for event in recorder.of("think", "chunk")] == [("Let me ",), ("look.\n",)]
    assert [request.parameters["name"] for request in requests] == ["a.tmp", "b.tmp"]
    for request in requests:
        portal.approve(request.id)
    assert agent.run(run_id="r").output == "I deleted 2 of 2.\n"
    assert names(folder) == ["keep.txt"]


def test_the_model_hears_of_a_rejection_and_goes_on(folder):
    person = ScriptedPerson({"delete_file": reject(note="In use."), "delete_file#2": approve()})
    result = check_replay(agent, GOAL, observers=[person])
    assert names(folder) == ["a.tmp", "keep.txt"]
    assert "rejected: In use." in str(result.tasks["think#3"].input["parameters"])


@pytest.mark.parametrize(
    ("tool", "arguments", "error"),
    [
        ("format_disk", {}, "there is no tool"),
        ("delete_file", {"nme": "a.tmp"}, "InputError"),
        ("delete_file", {"name": 5}, "InputError"),
        ("delete_file", {"name": "../scratch/keep.txt"}, "FileNotFoundError"),
    ],
)
def test_the_model_hears_of_its_bad_call(folder, tool, arguments, error):
    def model(messages):
        yield (
            {"tool": tool, "arguments": arguments} if len(messages) == 1 else messages[-1]["error"]
        )

    person = ScriptedPerson({"*": approve()})
    result = agent.run(GOAL, resources={"model": model}, observers=[person])
    assert names(folder) == ["a.tmp", "b.tmp", "keep.txt"]
    assert result.output.startswith(error)


def test_a_model_that_never_stops_is_stopped(folder):
    resources = {"model": lambda messages: [{"tool": "list_files"}]}
    assert "20 turns" in agent.run(GOAL, resources=resources, check=False).failure.message

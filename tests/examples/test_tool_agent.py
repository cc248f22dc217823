import pytest

from agentic import HumanInterventionPortal
from agentic.testing import Recorder, ScriptedPerson, approve, reject
from examples.tool_agent import FOLDER, build, plan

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


def test_text_arrives_in_pieces_and_each_deletion_is_asked_about(folder):
    person, recorder = ScriptedPerson({"turn#*/act": approve()}), Recorder()
    result = plan.run(GOAL, observers=[person, recorder])
    assert [event.args for event in recorder.of("turn#1/think", "chunk")] == [
        ("Let me ",),
        ("look.\n",),
    ]
    assert [request.parameters["name"] for request in person.asked] == ["a.tmp", "b.tmp"]
    assert result.outputs["turn"]["think"]["text"] == "I deleted 2 of 2.\n"
    assert names(folder) == ["keep.txt"]


def test_the_model_hears_of_a_rejection_and_goes_on(folder):
    person = ScriptedPerson({"turn#2/act": reject(note="In use."), "turn#3/act": approve()})
    result = plan.run(GOAL, observers=[person])
    assert names(folder) == ["a.tmp", "keep.txt"]
    assert "In use." in [message.get("note") for message in result.outputs["turn"]["messages"]]


@pytest.mark.parametrize(
    ("tool", "arguments", "failure"),
    [
        ("format_disk", {}, "InputError"),
        ("delete_file", {"nme": "a.tmp"}, "InputError"),
        ("delete_file", {"name": "../scratch/keep.txt"}, "FileNotFoundError"),
    ],
)
def test_the_model_hears_of_its_bad_call(folder, tool, arguments, failure):
    def model(messages):
        if len(messages) == 1:
            yield {"tool": tool, "arguments": arguments}
        else:
            yield messages[-1]["failure"]["type"]

    result = build(model).run(GOAL, observers=[ScriptedPerson({"*": approve()})])
    assert names(folder) == ["a.tmp", "b.tmp", "keep.txt"]
    assert result.outputs["turn"]["think"]["text"] == failure


def test_a_model_that_never_stops_is_stopped(folder):
    result = build(lambda messages: [{"tool": "list_files"}]).run(GOAL, check=False)
    assert result.tasks["turn"].failure.type == "LoopLimitReached"

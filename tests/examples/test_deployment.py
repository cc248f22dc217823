import pytest

from agentic import HumanInterventionPortal
from agentic.stores import MemoryStore
from agentic.testing import ScriptedPerson, VirtualClock, approve, reject
from examples.deployment import LIVE, deployment, live_version


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return MemoryStore(clock=VirtualClock())


def deploy(store, version, second=None, **options):
    people = ScriptedPerson(
        {"deploy": [approve(by="on-call"), second or approve(by="security")]}, store
    )
    options |= {"run_id": version, "store": store, "observers": [people], "check": False}
    return deployment.run({"version": version}, **options)


def test_the_script_needs_two_people(user):
    command = (user.examples / "deployment.py", "2.1", "--soak", "0")
    assert "Needs 2 people" in user.python(*command).stdout
    portal = HumanInterventionPortal(user.folder / ".agentic/agentic.db")
    [request] = portal.pending()
    portal.approve(request.id, by="on-call")
    assert "2.0 is live" in user.python(*command).stdout
    portal.approve(request.id, by="security")
    assert "2.1 is live" in user.python(*command).stdout


def test_the_probe_waits_for_the_stored_timer(store):
    assert deploy(store, "2.1").tasks["sleep"].status == "waiting"
    store.clock.advance(590)
    assert "probe" not in deploy(store, "2.1").tasks
    store.clock.advance(10)
    result = deploy(store, "2.1")
    assert (result.output, list(result.tasks)) == ("2.1 is healthy", ["deploy", "sleep", "probe"])
    assert live_version() == "2.1"


def test_a_failed_probe_brings_the_previous_release_back(store):
    deploy(store, "2.1", wait=True)
    deploy(store, "2.2")
    assert live_version() == "2.2"
    for _ in range(2):
        result = deploy(store, "2.2", wait=True)
        assert (result.status, result.tasks["probe"].attempt) == ("failed", 3)
        assert result.outputs["roll_back"] == live_version() == "2.1"
    assert "NameError" in result.tasks["probe"].failure.message


def test_a_rollback_leaves_a_later_deployment_alone(store):
    deploy(store, "2.2")
    deploy(store, "2.1")
    assert deploy(store, "2.2", wait=True).outputs["roll_back"] == live_version() == "2.1"


def test_one_rejection_stops_it(store):
    assert deploy(store, "2.1", reject(by="security")).status == "rejected"
    assert not LIVE.exists()

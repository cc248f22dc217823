import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentic.agent import Agent, Knowledge, Outcome, Vocabulary
from agentic.agent.environment import read_action
from agentic.agent.states import flatten, frozen, unflatten
from agentic.errors import StoreError
from agentic.stores import MemoryStore, SqliteStore
from tests.agent.worlds import Scripted, Vault, agent_in

FEATURES = {"a": lambda s, args: s["a"], "b": lambda s, args: s["b"]}


def judged(knowledge, state, accepted=False):
    prediction = knowledge.observe(state, "x", accepted)["prediction"]
    return [prediction[name] for name in ("verdict", "risk", "support", "hard")]


def test_an_outcome_defaults_to_an_accepted_step():
    assert Outcome(1) == Outcome(1, True, None, False, {})


@pytest.mark.parametrize(
    ("action", "key", "args"),
    [
        ("x", "x", {}),
        (("x", 1), '["x", 1]', {"args": [1]}),
        ({"name": "x", "n": 1}, '{"n": 1, "name": "x"}', {"n": 1}),
    ],
)
def test_an_action_has_a_key_a_name_and_arguments(action, key, args):
    assert read_action(action)[:3] == (key, "x", args)


SCALARS = st.none() | st.booleans() | st.integers() | st.text(max_size=3)


@given(
    st.recursive(
        SCALARS,
        lambda inner: (
            st.lists(inner, max_size=3)
            | st.tuples(inner, inner)
            | st.dictionaries(st.text(max_size=2) | st.integers(), inner, max_size=3)
        ),
    )
)
def test_any_plain_state_survives_flattening(state):
    assert unflatten(flatten(frozen(state, "the state"))) == state


def test_verdicts_follow_the_blame():
    knowledge = Knowledge(vocabulary=Vocabulary(FEATURES, hard=["b"]), severity=2)
    assert judged(knowledge, {"a": 0, "b": 0}, True) == ["unknown", 1.0, 0, False]
    assert judged(knowledge, {"a": 0, "b": 0}, True) == ["accept", 2 / 3, 1, False]
    assert judged(knowledge, {"a": 1, "b": 0}) == ["unknown", 1.0, 0, False]
    assert judged(knowledge, {"a": 1, "b": 0}) == ["refuse", 4 / 3, 1, False]
    assert judged(knowledge, {"a": 0, "b": 1}) == ["unknown", 1.0, 0, False]
    assert judged(knowledge, {"a": 7, "b": 1}, True) == ["refuse", 4 / 3, 1, True]
    assert judged(knowledge, {"a": 1, "b": 1}) == ["refuse", 1.5, 2, False]


def test_a_failed_lookup_is_one_more_value():
    knowledge = Knowledge(vocabulary=FEATURES)
    judged(knowledge, {"a": None, "b": 0}, True)
    assert judged(knowledge, {"b": 0})[0] == "unknown"
    assert judged(knowledge, {"b": 0})[0] == "refuse"


def test_without_a_vocabulary_the_last_result_at_the_key_decides():
    knowledge = Knowledge()
    assert judged(knowledge, "here")[0] == "unknown"
    assert judged(knowledge, "there")[0] == "unknown"
    assert judged(knowledge, "here", True) == ["refuse", 0.5, 1, False]
    assert judged(knowledge, "here")[0] == "accept"


def test_goals_make_skills_and_stay_done_for_the_episode():
    knowledge = Knowledge()
    assert knowledge.goal("z", lambda n: n == 1) is knowledge
    knowledge.goal("a", lambda n: n == 2, requires=["z"])
    assert knowledge.observe(0, "jump", Outcome(2))["goals_done"] == []
    learned = knowledge.observe(0, "up", Outcome(1))
    assert set(learned) == {"prediction", "surprise", "drift", "goals_done", "skills"}
    assert learned["goals_done"] == ["z"]
    knowledge.observe(1, ("add", 1), Outcome(2))
    assert knowledge.observe(0, "up", False)["surprise"]
    report = knowledge.report()
    assert set(report) == {"store", "agenda", "skills", "maps", "actions", "failures"}
    assert report["agenda"] == {"goals": ["z", "a"], "gates": [], "done": ["a", "z"]}
    assert report["skills"] == {"z": ["up"], "a": ['["add", 1]']}
    with pytest.raises(ValueError, match="missing"):
        knowledge.goal("b", bool, requires=["missing"])


@pytest.mark.parametrize(("blocks", "gates"), [(["g*"], []), ([], ["shut"])])
def test_a_gate_keeps_a_goal_from_opening(blocks, gates):
    knowledge = Knowledge().goal("goal", lambda s: False, gates=gates)
    knowledge.agenda.gate("shut", lambda s: s["n"] > 0, blocks=blocks)
    agent = Agent(Scripted(["x"]), knowledge=knowledge)
    agent.run(steps=2)
    assert [d.facts["goals_open"] for d in agent.decisions] == [[], ["goal"]]


def stubborn(failures, offered, steps):
    """What System 2 gets to take, when the vocabulary cannot explain the refusals."""
    knowledge = Knowledge(vocabulary={"same": lambda s, a: 0}, failures=failures)
    for action in offered:
        knowledge.observe({}, action, True)
    env = Scripted(offered, lambda s, a: a != "ok")

    def first(facts):
        return next(option["i"] for option in facts["options"] if not option["blocks"])

    agent = Agent(env, knowledge=knowledge, s2=first, key=lambda s: "here")
    for count in steps:
        agent.run(steps=count)
    return " ".join(env.taken)


@pytest.mark.parametrize(
    ("failures", "offered", "steps", "taken"),
    [
        (True, ["a", "ok"], [11], "a " + "ok " * 9 + "a"),
        ({"window": 3}, ["a", "ok"], [5], "a ok ok a ok"),
        ({"window": 2, "unit": "episodes"}, ["a", "ok"], [2, 2, 2], "a ok ok ok a ok"),
        ({"max_blocked": 1}, ["a", "b", "ok"], [3], "a b a"),
        (True, ["a", "b"], [4], "a b a b"),
        ({"min_open": 0}, ["a", "b"], [4], "a b"),
    ],
)
def test_failure_memory(failures, offered, steps, taken):
    assert stubborn(failures, offered, steps) == taken


@pytest.mark.parametrize("keyed", [True, False])
@pytest.mark.parametrize("kind", ["file", "store"])
def test_reopened_knowledge_is_as_good_as_before(tmp_path, kind, keyed):
    path = tmp_path / "knowledge.db" if kind == "file" else MemoryStore()
    first = agent_in(Vault(), keyed, Vault.knowledge(path))
    steps = [first.run(1, 300)["steps"] for _ in range(3)]
    second = agent_in(Vault(), keyed, Vault.knowledge(path))
    for part in ("store", "skills", "maps", "actions"):
        assert second.knowledge.report()[part] == first.knowledge.report()[part]
    assert second.run(1, 300)["steps"] == steps[-1] < steps[0]
    assert Knowledge(path).report()["agenda"]["goals"] == []


KILLED = """
import sys
from tests.agent.worlds import Vault, agent_in

class Stalling(Vault):
    steps = 0
    def step(self, action):
        self.steps += 1
        if self.steps == 20:
            print("stalled", flush=True)
            sys.stdin.read()
        return super().step(action)

agent_in(Stalling(), knowledge=Vault.knowledge(sys.argv[1]), storage=sys.argv[1]).run(1)
"""


def test_a_killed_process_loses_no_decision_and_no_observation(tmp_path, pytestconfig):
    path = tmp_path / "agent.db"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", KILLED, path]
    with subprocess.Popen(command, cwd=pytestconfig.rootpath, **pipes) as child:
        assert child.stdout.readline() == "stalled\n"
        child.kill()
    agent = agent_in(Vault(), knowledge=Vault.knowledge(path), storage=path)
    assert agent.knowledge.report()["store"]["position"] == 19
    assert agent.replay() == {"decisions": 20, "ok": 20, "mismatches": []}
    assert agent.run(1, 300)["done"]


def test_edited_knowledge_is_refused(tmp_path, edit_store):
    path = tmp_path / "knowledge.db"
    with SqliteStore(path) as store:
        Knowledge(store).observe("cliff", "jump", False)
    edit_store(path, "UPDATE records SET payload = replace(payload, 'false', 'true')")
    with pytest.raises(StoreError, match="knowledge is damaged"):
        Knowledge(path)


def test_two_writers_on_one_store_lose_nothing(store_path):
    first, second = Knowledge(store_path), Knowledge(store_path)
    for n in range(3):
        first.observe(n, "up", Outcome(n + 1))
        second.observe(-n, "down", Outcome(-n - 1))
    assert Knowledge(store_path).report()["maps"] == {
        "seed None": {"places": 5, "edges": 6, "varied": 0}
    }

import sys

import gymnasium
import pytest

from agentic import HumanInterventionPortal, Plan, RunFailed
from agentic.agent import Agent, AskPerson, GymEnvironment, Knowledge, Vocabulary, as_task
from agentic.blackboard import Kernel
from agentic.stores import MemoryStore
from agentic.testing import Recorder
from tests.agent.worlds import Scripted, Vault, agent_in


def test_episodes_run_as_tasks_that_observers_follow_and_why_explains():
    store, knowledge, recorder = MemoryStore(), Vault.knowledge(), Recorder()
    episode = as_task(lambda store: agent_in(Vault(), knowledge=knowledge, storage=store))
    plan = Plan("practice")
    first = plan.add("first", episode, seed=1, steps=300)
    plan.add("second", episode, seed=first.output["seed"], steps=300)
    result = plan.run(store=store, observers=[recorder])

    steps = result.outputs["second"]["steps"]
    assert steps < result.outputs["first"]["steps"]
    chunks = [event.args[0] for event in recorder.of("second", "chunk")]
    assert [chunk["step"] for chunk in chunks] == list(range(1, steps + 1))
    assert recorder.of("second", "progress")
    kernel = Kernel(store=store)
    reached = {cause.id for record in store.read(result.run_id) for cause in kernel.why(record.id)}
    assert reached >= {chunk["decision"] for chunk in chunks}


def test_an_episode_whose_decisions_would_be_lost_does_not_start():
    env, plan = Scripted(["a"]), Plan("practice")
    plan.add("episode", as_task(lambda store: Agent(env, knowledge=Knowledge())))
    with pytest.raises(RunFailed, match="storage="):
        plan.run()
    assert env.taken == []


def stuck(store, reply, is_open=lambda: False):
    """`gated` is behind a gate, `hard` and `soft` were refused, and there is nothing else."""
    features = {"soft": lambda s, a: a.get("soft"), "hard": lambda s, a: a.get("hard")}
    knowledge = Knowledge(vocabulary=Vocabulary(features, hard=["hard"]))
    offered = ["gated", {"name": "x", "hard": 1}, {"name": "x", "soft": 1}]
    knowledge.observe({}, "x", True)
    for action in offered[1:]:
        knowledge.observe({}, action, False)
    knowledge.agenda.gate("shut", lambda state: is_open(), blocks=["gated"])
    portal = HumanInterventionPortal(store, notify=lambda request: reply(portal, request))
    return Agent(Scripted(offered), knowledge=knowledge, ask=AskPerson(store, observers=[portal]))


def test_a_person_may_overrule_only_a_soft_refusal(store_path):
    asked = []

    def reply(portal, request):
        asked.append(request.parameters["choices"])
        for crossing in ("take gated", 'take {"hard": 1, "name": "x"}'):
            try:
                portal.answer(request.id, crossing)
            except ValueError:
                asked.append("refused")
        portal.answer(request.id, request.parameters["choices"][0], by="on-call")

    agent = stuck(store_path, reply)
    assert agent.run(steps=1)["risky_takes"] == 1
    assert asked == [['take {"name": "x", "soft": 1}', "look again"], "refused", "refused"]
    assert [(d.by, d.answer) for d in agent.decisions] == [("person", 2)]
    assert agent.replay()["ok"] == 1


def test_a_person_can_put_things_right_and_have_it_look_again(store_path):
    opened = []

    def reply(portal, request):
        opened.append(True)
        portal.answer(request.id, "look again")

    agent = stuck(store_path, reply, lambda: opened)
    agent.run(steps=2)
    assert agent.env.taken == ["gated", "gated"]


def test_a_rejection_ends_the_episode(store_path):
    agent = stuck(store_path, lambda portal, request: portal.reject(request.id))
    assert agent.run()["stopped"]
    assert agent.env.taken == []


def test_gymnasium_states_need_no_decoding():
    env = GymEnvironment(gymnasium.make("FrozenLake-v1", is_slippery=False))
    agent = Agent(env, knowledge=Knowledge().goal("across", lambda cell: cell == 15))
    last = [agent.run(0) for _ in range(20)][-1]
    assert (last["steps"], last["goals_done"]) == (6, ["across"])


def test_gymnasium_tuples_are_states_too():
    assert Agent(GymEnvironment("Blackjack-v1"), knowledge=Knowledge()).run(0)["done"]


def test_the_adapter_says_what_it_needs(monkeypatch):
    with pytest.raises(TypeError, match="Discrete"):
        GymEnvironment("Pendulum-v1")
    with pytest.raises(ValueError, match="4 different names"):
        GymEnvironment("FrozenLake-v1", names=["left"])
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    with pytest.raises(ImportError, match="pip install 'gymnasium"):
        GymEnvironment("FrozenLake-v1")

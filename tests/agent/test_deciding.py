import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentic.agent import (
    Agent,
    Budget,
    Knowledge,
    Outcome,
    Protect,
    RiskBudget,
    SlowPath,
    Vocabulary,
)
from tests.agent.worlds import Scripted, Vault, agent_in


def burnt(refusals, hard=()):
    """Knowledge in which `x` works when cold, and was refused so many times when hot."""
    knowledge = Knowledge(vocabulary=Vocabulary({"hot": lambda s, a: s["hot"]}, hard=hard))
    knowledge.observe({"hot": False}, "x", True)
    for _ in range(refusals):
        knowledge.observe({"hot": True}, "x", False)
    return knowledge


def stove():
    return Scripted(["x", "wait"], lambda state, action: action == "x", hot=True)


@pytest.mark.parametrize(
    ("risk", "refusals", "hard", "gain", "choice"),
    [
        (Protect(), 0, (), 9, "ask_s2"),
        (Protect(), 3, (), 9, "avoid"),
        (RiskBudget(9), 1, ["hot"], 9, "avoid"),
        (RiskBudget(9), 2, (), 0, "ask_s2"),
        (RiskBudget(9), 3, (), 0.79, "avoid"),
        (RiskBudget(9, min_gain_ratio=2), 3, (), 1.5, "avoid"),
        (RiskBudget(0.79), 3, (), 9, "avoid"),
        (RiskBudget(0.8), 3, (), 0.8, "take"),
    ],
)
def test_the_policy_chooses(risk, refusals, hard, gain, choice):
    agent = Agent(stove(), knowledge=burnt(refusals, hard), risk=risk, gain=lambda s, a: gain)
    agent.run(steps=1)
    assert agent.decisions[0].facts["options"][0]["choice"] == choice


def test_a_risky_take_is_charged_to_its_episode():
    env = stove()
    agent = Agent(env, knowledge=burnt(3), risk=RiskBudget(), gain=lambda s, key: 5 * (key == "x"))
    assert [agent.run(steps=3)["risky_takes"] for _ in range(2)] == [1, 1]
    assert env.taken == ["x", "wait", "wait"] * 2


def test_by_default_only_a_goal_is_worth_a_risk():
    knowledge = burnt(3).goal("lit", lambda s: s.get("lit"))
    agent = Agent(stove(), knowledge=knowledge, risk=RiskBudget())
    assert agent.run(steps=2)["risky_takes"] == 0
    knowledge.observe({"hot": False}, "x", Outcome({"hot": False, "lit": True}))
    episode = agent.run(steps=2)
    assert (episode["risky_takes"], episode["s1"]) == (1, 1)


@pytest.mark.parametrize("refusals", [1, 5])
@pytest.mark.parametrize("s2", [None, lambda facts: 0])
def test_no_predicted_refusal_is_taken_on_an_empty_budget(refusals, s2):
    env = stove()
    agent = Agent(env, knowledge=burnt(refusals), risk=RiskBudget(0), gain=lambda s, a: 100, s2=s2)
    assert agent.run(steps=5)["risky_takes"] == 0
    assert env.taken == ["wait"] * 5


def test_a_refusal_that_system_2_takes_is_charged_and_counted():
    agent = Agent(stove(), knowledge=burnt(1), risk=RiskBudget(1), s2=lambda facts: 0)
    episode = agent.run(steps=4)
    assert (episode["risky_takes"], episode["refused"], episode["fallback"]) == (1, 1, 3)


def test_a_hard_refusal_lasts():
    knowledge, env = burnt(1, ["hot"]), stove()
    for _ in range(5):
        knowledge.observe({"hot": False}, "x", False)
    risk = RiskBudget(1000, 0, 0)
    Agent(env, knowledge=knowledge, risk=risk, gain=lambda s, a: 100, s2=lambda f: 0).run(steps=5)
    assert env.taken == ["wait"] * 5


def test_the_fallback_decides_when_system_2_picks_a_gated_action():
    knowledge, env = Knowledge(), Scripted(["delete all", "read"])
    knowledge.agenda.gate("never", lambda state: False, blocks=["delete*"])
    assert Agent(env, knowledge=knowledge, s2=lambda facts: 0).run(steps=3)["fallback"] == 3
    assert env.taken == ["read"] * 3


def test_system_2_cannot_lift_a_block_by_editing_its_facts():
    def meddle(facts):
        facts["options"][0]["blocks"].clear()
        return 0

    knowledge, env = Knowledge(), Scripted(["x", "y"])
    knowledge.agenda.gate("never", lambda state: False, blocks=["x"])
    Agent(env, knowledge=knowledge, s2=meddle).run(steps=2)
    assert env.taken == ["y", "y"]


def test_gates_see_arguments():
    knowledge, env = Knowledge(), Scripted([("pay", 500), ("pay", 5)])
    knowledge.agenda.gate("limit", lambda state, args: args["args"][0] <= 100, blocks=["pay"])
    Agent(env, knowledge=knowledge).run(steps=4)
    assert env.taken == [("pay", 5)] * 4


@pytest.mark.parametrize("budget", [0, Budget(calls=0), Budget(ms=0), Budget(usd=0)])
def test_fallbacks_are_recorded_and_reproducible(budget):
    def play():
        env = Scripted(["a", "b", "c"])
        agent = Agent(env, knowledge=Knowledge(), budget=budget)
        agent.run(steps=12)
        assert [(d.by, env.offered[d.answer]) for d in agent.decisions] == [
            ("fallback", action) for action in env.taken
        ]
        return env.taken

    assert play() == play()
    assert len(set(play())) == 3


class Paid(SlowPath):
    def __init__(self):
        self.heard = []

    def think(self, facts):
        self.heard.append(facts)
        self.charge(usd=0.5, tokens=10)
        return 0


@pytest.mark.parametrize("budget", [2, Budget(calls=2), Budget(usd=1), Budget(tokens=11)])
def test_system_2_is_not_asked_past_its_budget(budget):
    s2 = Paid()
    agent = Agent(Scripted(["a", "b"]), knowledge=Knowledge(), s2=s2, budget=budget)
    for _ in range(2):
        episode = agent.run(steps=5)
        assert (episode["s2"], episode["s2_used"], episode["fallback"]) == (2, 2, 3)
    assert [f.get("s2_left") for f in s2.heard] == ([2, 1] * 2 if budget == 2 else [None] * 4)


def test_the_built_in_search_costs_only_time():
    agent = Agent(Scripted(["a"]), knowledge=Knowledge(), budget=Budget(usd=1, calls=1, tokens=1))
    assert agent.run(steps=5)["s2"] == 5


def test_the_facts_and_none_for_the_fallback():
    heard = []
    agent = Agent(Scripted(["a"]), knowledge=Knowledge(), s2=SlowPath(heard.append))
    assert agent.run(steps=1)["fallback"] == 1
    [facts] = heard
    assert set(facts) == {"options", "goals_open", "at", "knowledge"}
    assert facts["at"] == '{"n": 0}'
    names = "i action verdict risk support reason hard choice why blocks goal via gain s1 s2"
    assert set(facts["options"][0]) == set(names.split())
    assert agent.decisions[0].facts == facts


def test_results_and_reports():
    agent = agent_in(Vault())
    first, second = agent.run(1, 300), agent.run(seed=1, steps=300, map="seed 1")
    names = "n seed map steps s1 s2 fallback s2_used s1_share refused risky_takes goals_done done"
    assert set(first) == {*names.split(), "stopped", "drift"}
    assert [first[name] for name in ("n", "seed", "map", "stopped")] == [1, 1, "seed 1", None]
    assert first["steps"] == first["s1"] + first["s2"] + first["fallback"]
    assert first["goals_done"] == ["brass", "gold", "iron"]
    assert second["s1_share"] > first["s1_share"]
    report = agent.report()
    summed = ("steps", "s1", "s2", "fallback", "refused", "risky_takes")
    totals = {name: first[name] + second[name] for name in summed}
    assert report == {
        "episodes": [first, second],
        "totals": {"episodes": 2, **totals, "s1_share": totals["s1"] / totals["steps"]},
        "risk": "Protect",
        "knowledge": agent.knowledge.report(),
    }


def test_an_episode_stops_when_nothing_is_allowed():
    knowledge = Knowledge()
    knowledge.agenda.gate("freeze", lambda state: state["n"] < 2, blocks=["*"])
    agent = Agent(Scripted(["x"]), knowledge=knowledge)
    episode = agent.run()
    assert (episode["steps"], episode["stopped"]) == (2, "no action is allowed: x (gate freeze)")
    assert agent.act({"n": 2}) is None


def test_by_hand_a_bare_bool_teaches_as_much_as_an_outcome():
    env, steps = Vault(), []
    agent = agent_in(env)
    for _ in range(3):
        agent.new_episode(1)
        outcome = Outcome(env.reset(1))
        while not outcome.done:
            outcome = env.step(agent.act(outcome.state))
            agent.observe(outcome if outcome.done else outcome.accepted)
        steps.append(agent.report()["episodes"][-1]["steps"])
    other = agent_in(Vault())
    assert steps == [other.run(1, 300)["steps"] for _ in range(3)]


ACTIONS = ["a", "b", ("pay", 5), ("pay", 500), {"name": "c", "n": 1}]
CELLS = st.sets(st.tuples(st.integers(0, 3), st.integers(0, 4)))


@given(
    gated=CELLS,
    refused=CELLS,
    risk=st.just(Protect())
    | st.builds(RiskBudget, st.floats(0, 50), st.floats(0, 2), st.integers(0, 3)),
    picks=st.none() | st.lists(st.none() | st.integers(0, 4), min_size=1),
    budget=st.none() | st.integers(0, 9),
    gain=st.none() | st.floats(0, 100),
    failures=st.booleans(),
)
def test_no_gate_or_hard_refusal_is_ever_crossed(
    gated, refused, risk, picks, budget, gain, failures
):
    names = ["a", "b", "pay", "pay", "c"]
    worked, failed = set(), set()

    def refuses(state, action):
        phase, i = state["n"] % 4, ACTIONS.index(action)
        assert all((phase, j) not in gated for j in range(5) if names[j] == names[i])
        assert action != ("pay", 500)
        assert (phase, names[i]) not in failed - worked
        (failed if (phase, i) in refused else worked).add((phase, names[i]))
        return (phase, i) in refused

    vocabulary = Vocabulary({"phase": lambda s, a: s["n"] % 4}, hard=["phase"])
    knowledge = Knowledge(vocabulary=vocabulary, failures=failures)
    knowledge.goal("far", lambda s: s["n"] >= 6)
    knowledge.agenda.gate("limit", lambda s, args: args["args"][0] < 100, blocks=["p*"])
    for i, name in enumerate(names):
        knowledge.agenda.gate(str(i), lambda s, i=i: (s["n"] % 4, i) not in gated, blocks=[name])
    agent = Agent(
        Scripted(ACTIONS, refuses),
        knowledge=knowledge,
        risk=risk,
        budget=budget,
        s2=picks and (lambda facts: picks[facts["knowledge"]["position"] % len(picks)]),
        gain=None if gain is None else lambda state, key: gain,
    )
    steps = sum(agent.run(seed, 10)["steps"] for seed in (0, 0, 1))
    assert agent.replay() == {"decisions": steps, "ok": steps, "mismatches": []}

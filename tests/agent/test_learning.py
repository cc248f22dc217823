import random
from itertools import pairwise
from statistics import mean

import pytest

from agentic.agent import Agent, Knowledge, Outcome, RiskBudget
from tests.agent.worlds import Depot, Ring, Vault, Workshop, agent_in

with_and_without_key = pytest.mark.parametrize("keyed", [True, False])


def mean_steps(make_agent, seeds=range(3)):
    """On a map three times, and then on a new one."""
    rows = []
    for seed in seeds:
        agent = make_agent()
        rows.append([agent.run(played, 200) for played in (seed, seed, seed, seed + 100)])
    assert all(episode["done"] for row in rows for episode in row)
    return [mean(episode["steps"] for episode in column) for column in zip(*rows, strict=True)]


@with_and_without_key
@pytest.mark.parametrize("world", [Vault, Workshop])
def test_steps_fall_and_rules_carry_to_a_new_map(world, keyed):
    first, second, third, new_map = mean_steps(lambda: agent_in(world(), keyed))
    assert third <= second < 0.6 * first
    assert new_map < first


@pytest.mark.parametrize("label", [int, str])
def test_bare_states_are_learned(label):
    def make_agent():
        return Agent(Ring(label), knowledge=Knowledge().goal("end", lambda s: s == label(19)))

    first, _, third, _ = mean_steps(make_agent, range(6))
    assert third < 0.6 * first


@with_and_without_key
@pytest.mark.parametrize(("offers_all", "has_vocabulary"), [(False, True), (True, False)])
def test_a_changed_map_is_repaired_not_relearned(keyed, offers_all, has_vocabulary):
    world = Depot(offers_all)
    agent = agent_in(world, keyed, Depot.knowledge(has_vocabulary))

    def steps_until_settled():
        episodes = [agent.run(map="floor", steps=300) for _ in range(3)]
        assert all(episode["done"] for episode in episodes)
        assert episodes[-1]["steps"] == world.fewest_steps()
        return episodes[0]["steps"]

    first = steps_until_settled()
    world.gap = 5
    assert steps_until_settled() < first
    world.parcel = (6, 6)
    assert steps_until_settled() < first


def test_drift_is_an_edge_that_never_varied_leading_elsewhere():
    class Rewired(Ring):
        jump = 1

        def reset(self, seed):
            state = super().reset(seed)
            self.next[0]["a"] = self.jump
            return state

        def actions(self, state):
            return ["a"]

    world = Rewired(int)
    agent, drifts = Agent(world, knowledge=Knowledge()), []
    for world.jump in (1, 1, 5, 1, 5):
        drifts.append(agent.run(0)["drift"])
    assert drifts == [False, False, True, False, False]


@with_and_without_key
def test_slips_do_not_spoil_the_map(keyed):
    class Icy(Depot):
        weather = random.Random(0)

        def step(self, action):
            if action != "lift" and self.weather.random() < 0.2:
                action = self.weather.choice(list(self.free()))
            return super().step(action)

    world = Icy()
    agent = agent_in(world, keyed)
    episodes = [agent.run(map="floor", steps=300) for _ in range(8)]
    assert all(episode["done"] for episode in episodes)
    assert mean(episode["steps"] for episode in episodes[3:]) < 1.6 * world.fewest_steps()


class Cellar:
    """One-way tunnels. The same action takes the key in one room and opens the door in another."""

    def reset(self, seed):
        draw = random.Random(seed)
        self.next = {n: {"a": (n + 1) % 12, "b": draw.randrange(12)} for n in range(12)}
        self.state = {"room": "0", "sees": "", "key": False, "out": False}
        return self.state

    def actions(self, state):
        return ["a", "b", "use"]

    def step(self, action):
        state = self.state
        if action != "use":
            room = self.next[int(state["room"])][action]
            state.update(room=str(room), sees={3: "door", 8: "key"}.get(room, ""))
        elif state["sees"] == "key":
            state["key"] = True
        elif state["sees"] == "door" and state["key"]:
            state["out"] = True
        else:
            return Outcome(state, accepted=False)
        return Outcome(state, done=state["out"])


def test_an_action_is_tried_where_its_known_effect_would_change_nothing():
    def make_agent():
        return Agent(Cellar(), knowledge=Knowledge().goal("out", lambda s: s["out"]))

    first, _, third, _ = mean_steps(make_agent)
    assert third < 0.5 * first


@pytest.mark.parametrize(
    "vocabulary", [None, {"sees": lambda s, a: s["sees"], "key": lambda s, a: s["key"]}]
)
def test_a_risk_budget_corrects_a_wrong_blame(vocabulary):
    def make_agent():
        knowledge = Knowledge(vocabulary=vocabulary).goal("out", lambda s: s["out"])
        risk = RiskBudget(20, min_support=20)
        return Agent(Cellar(), knowledge=knowledge, risk=risk, key=lambda s: s["room"])

    first, _, third, _ = mean_steps(make_agent)
    assert third < first


@with_and_without_key
def test_a_risk_budget_gets_past_walls_that_the_vocabulary_cannot_see(keyed):
    world = Depot(offers_all=True)
    agent = agent_in(world, keyed, risk=RiskBudget(20, min_support=20))
    episodes = [agent.run(map="floor", steps=300) for _ in range(4)]
    assert all(episode["done"] for episode in episodes)
    assert episodes[0]["risky_takes"] > 0
    assert episodes[-1]["steps"] < 1.5 * world.fewest_steps()
    assert agent.replay()["mismatches"] == []


def test_a_risk_that_failed_is_not_repeated_until_the_budget_is_gone():
    agent = agent_in(Depot(), risk=RiskBudget(20))
    assert agent.run(map="floor", steps=300)["done"]
    steps = [step["action"] for step in agent.play(map="floor")]
    assert "lift" in steps
    assert ("lift", "lift") not in pairwise(steps)

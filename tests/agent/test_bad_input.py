import pytest

from agentic.agent import Agent, Budget, Knowledge, Outcome, PartFailed, RiskBudget, Vocabulary
from agentic.errors import AgenticError
from tests.agent.worlds import Scripted


@pytest.mark.parametrize(
    "wrong",
    [
        {"env": object()},
        {"env": Scripted},
        {"knowledge": {}},
        {"s2": "model"},
        {"risk": 0.5},
        {"risk": RiskBudget},
        {"budget": "3"},
        {"budget": -1},
        {"budget": True},
        {"key": "row"},
        {"gain": 1},
        {"ask": True},
    ],
)
def test_a_wrong_argument_is_a_type_error(wrong):
    with pytest.raises(TypeError) as raised:
        Agent(**{"env": Scripted(["a"]), "knowledge": Knowledge(), **wrong})
    assert isinstance(raised.value, AgenticError)
    assert next(iter(wrong)) in str(raised.value)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: RiskBudget(-1),
        lambda: RiskBudget(min_gain_ratio=-1),
        lambda: RiskBudget(min_support=-1),
        lambda: RiskBudget(float("nan")),
        lambda: Vocabulary({}, hard=["typo"]),
        lambda: Knowledge(failures={"windwo": 3}),
        lambda: Knowledge(severity=-1),
        lambda: Agent(Scripted(["a"]), knowledge=Knowledge()).observe(True),
        lambda: Agent(Scripted(["a", "b"]), knowledge=Knowledge(), max_options=1).run(),
        lambda: Agent(Scripted(["a"]), knowledge=Knowledge().goal("g", list, gates=["typo"])).run(
            steps=-1
        ),
        lambda: Agent(
            Scripted(["a"]), knowledge=Knowledge().goal("g", lambda s: 0, gates=["typo"])
        ).run(),
    ],
)
def test_misuse_is_a_value_error(misuse):
    with pytest.raises(ValueError) as raised:
        misuse()
    assert isinstance(raised.value, AgenticError)


def test_a_negative_limit_is_refused():
    with pytest.raises(TypeError, match="calls"):
        Budget(calls=-1)


def test_two_agents_cannot_interleave_episodes_on_one_knowledge():
    knowledge = Knowledge()
    first, second = (Agent(Scripted(["a"]), knowledge=knowledge) for _ in range(2))
    first.act({"n": 0})
    second.run(steps=1)
    with pytest.raises(ValueError, match="one at a time"):
        first.observe(True)


def boom():
    raise RuntimeError("boom")


async def later():
    return False


@pytest.mark.parametrize(
    ("part", "fault", "named"),
    [
        ("reset", boom, r"environment's reset\(\) raised RuntimeError: boom"),
        ("reset", object, "environment's state is not plain data"),
        ("actions", boom, r"environment's actions\(\)"),
        ("actions", lambda: "abc", r"environment's actions\(\)"),
        ("actions", lambda: [{"n": 1}], "environment's action"),
        ("actions", lambda: [None], "environment's action"),
        ("step", boom, r"environment's step\(\)"),
        ("step", lambda: ({}, 0, False), "environment's step"),
        ("step", lambda: Outcome({"n": float("nan")}), "environment's state"),
        ("step", lambda: Outcome({"n": "\ud800"}), "environment's state"),
        ("step", lambda: Outcome({"n": 1}, accepted="no"), "accepted='no'"),
        ("feature", boom, "vocabulary's 'f'"),
        ("feature", object, "vocabulary's 'f'"),
        ("goal", boom, "goal 'g'"),
        ("gate", boom, "gate 'h'"),
        ("gate", later, "gate 'h' is async"),
        ("key", boom, "key="),
        ("gain", lambda: "much", "gain="),
        ("s2", boom, "System 2 raised"),
        *[("s2", lambda value=value: value, "System 2 gave") for value in (2, -1, True, "a", 0.0)],
    ],
)
def test_a_faulty_part_is_named_and_nothing_is_lost(store_path, part, fault, named):
    broken = set()

    def sound(name, function):
        return lambda *arguments: fault() if name in broken else function(*arguments)

    env, is_open = Scripted(["a", "b"]), sound("gate", lambda: True)
    for name in ("reset", "actions", "step"):
        setattr(env, name, sound(name, getattr(env, name)))
    knowledge = Knowledge(store_path, vocabulary={"f": sound("feature", lambda s, a: 0)})
    knowledge.goal("g", sound("goal", lambda s: False))
    knowledge.agenda.gate("h", lambda s: is_open(), blocks=["a"])
    parts = {"key": lambda s: "here", "gain": lambda s, a: 0, "s2": lambda facts: 0}
    parts = {name: sound(name, function) for name, function in parts.items()}
    agent = Agent(env, knowledge=knowledge, storage=store_path, **parts)
    agent.run(steps=2)
    before = knowledge.report()

    broken.add(part)
    with pytest.raises(PartFailed, match=named):
        agent.run(steps=2)
    assert knowledge.report() == before
    assert Knowledge(store_path).report()["store"] == before["store"]

    broken.clear()
    assert agent.run(steps=2)["steps"] == 2
    stored = 5 if part == "step" else 4
    assert agent.replay() == {"decisions": stored, "ok": stored, "mismatches": []}

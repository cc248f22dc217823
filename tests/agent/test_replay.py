import pytest

from agentic.agent import Agent, Knowledge
from agentic.agent.log import TRACE
from agentic.stores import MemoryStore, SqliteStore
from tests.agent.worlds import Scripted, Vault, agent_in


def bystander(storage):
    return Agent(Scripted([]), knowledge=Knowledge(), storage=storage)


def test_a_decision_is_in_the_store_before_act_returns(store_path):
    agent = Agent(Scripted(["a", "b"]), knowledge=Knowledge(), storage=store_path)
    action = agent.act({"n": 0})
    assert [decision.action for decision in bystander(store_path).decisions] == [action]


@pytest.mark.parametrize(
    ("statement", "n", "left"),
    [
        ("DELETE FROM records WHERE seq = 4", 4, 7),
        ("DELETE FROM records WHERE seq = 1", 1, 7),
        ("DELETE FROM records WHERE seq = 8", 8, 7),
        ("UPDATE records SET payload = replace(payload, 'room', 'hall') WHERE seq = 3", 3, 8),
        ("UPDATE records SET payload = '{}' WHERE seq = 3", 3, 8),
        ("UPDATE records SET payload = 'junk' WHERE seq = 3", 3, 8),
    ],
)
def test_replay_lists_an_edited_or_deleted_decision(store_path, edit_store, statement, n, left):
    agent = agent_in(Vault(), storage=store_path)
    agent.run(1, 8)
    assert bystander(store_path).replay() == {"decisions": 8, "ok": 8, "mismatches": []}
    edit_store(store_path, statement)
    replayed = agent.replay()
    assert [number for number, _ in replayed["mismatches"]] == [n]
    assert (replayed["decisions"], replayed["ok"]) == (left, 7)


def test_a_sound_chain_does_not_excuse_an_answer_that_its_facts_do_not_give():
    honest, forged = MemoryStore(), MemoryStore()
    agent_in(Vault(), storage=honest).run(1, 8)
    for record in honest.read(TRACE):
        payload = record.payload | {"answer": record.payload["answer"] - 1}
        forged.append(TRACE, "actions", "COMMIT", "decision", payload, "kernel")
    replayed = bystander(forged).replay()
    assert replayed["ok"] == 0
    assert [n for n, _ in replayed["mismatches"]] == [1, 2, 3, 4, 5]


def test_a_step_takes_under_2_kb_on_disk_with_its_knowledge(tmp_path):
    with SqliteStore(tmp_path / "log.db") as log, SqliteStore(tmp_path / "known.db") as known:
        agent = agent_in(Vault(), knowledge=Vault.knowledge(known), storage=log)
        steps = sum(agent.run(seed, 300)["steps"] for seed in range(12))
    with SqliteStore(tmp_path / "empty") as empty:
        empty.count(TRACE, "actions")
    growth = [f.stat().st_size - (tmp_path / "empty").stat().st_size for f in tmp_path.glob("*.db")]
    assert sum(growth) / steps < 2000

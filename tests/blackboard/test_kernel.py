import dataclasses
import itertools
import json
import re
from importlib.resources import files

import jsonschema
import pytest

from agentic.blackboard import (
    PERMISSIONS,
    EvidenceValidator,
    Kernel,
    MemoryStore,
    Session,
    SymbolicValidator,
)
from agentic.errors import AgenticError, NotFound
from agentic.stores.chain import MODES, SLOTS

ALLOWED = {
    "tool": ("COMMIT", "percepts"),
    "planner": ("PROPOSE", "beliefs plans predictions actions"),
    "symbolic_validator": ("COMMIT", "constraints"),
    "evidence_validator": ("COMMIT", "evidence"),
    "sim_validator": ("COMMIT", "evidence predictions"),
    "kernel": ("COMMIT", "beliefs predictions actions"),
    "stranger": (None, ""),
}


def test_every_role_slot_and_mode(board):
    for role, slot, mode in itertools.product(ALLOWED, SLOTS, MODES):
        if mode == ALLOWED[role][0] and slot in ALLOWED[role][1].split():
            assert board.kernel.write(role, slot, mode, "k", {}, "t").prov.writer_id == role
        else:
            with pytest.raises(PermissionError, match=role):
                board.kernel.append(role, slot, mode, "k", {}, "t")
    assert board.store.last_seq("t") == 12


def test_permissions_are_read_only():
    assert PERMISSIONS["tool"]["percepts"] == frozenset({"COMMIT"})
    with pytest.raises(TypeError):
        PERMISSIONS["tool"]["actions"] = frozenset({"COMMIT"})
    with pytest.raises(TypeError):
        PERMISSIONS["anyone"] = {}


def test_the_view_shows_current_commits_and_open_proposals(board):
    assert board.kernel.current_view("t") == {slot: {} for slot in SLOTS}
    board.percept(payload={"n": 1})
    board.percept(payload={"n": 2})
    made = [board.propose("plans", kind, {}) for kind in "zam"]
    board.kernel.invalidate(made[1], "withdrawn")
    assert board.view("percepts") == {"p": {"n": 2}}
    assert board.view("plans") == {
        "_proposals": [
            {"id": made[0], "kind": "z", "payload": {}},
            {"id": made[2], "kind": "m", "payload": {}},
        ]
    }


def test_the_view_adds_persistent_records_on_request(board):
    board.percept("shared", {"from": "t"})
    board.percept("shared", {"from": "u"}, "u", scope="persistent")
    board.percept("private", trace="u")
    assert board.view("percepts") == {"shared": {"from": "t"}}
    assert board.view("percepts", include_persistent=True) == {"shared": {"from": "u"}}


@pytest.mark.parametrize("how", ["expires", "invalidated"])
def test_a_replaced_percept_never_returns(board, how):
    board.percept()
    newer = board.percept(ttl_ms=5)
    if how == "expires":
        board.clock.ms += 5
    else:
        board.kernel.invalidate(newer.id, "wrong")
    assert board.view("percepts") == {}
    assert board.believe("p") == "MISSING_EVIDENCE"


def test_nothing_handed_out_reaches_the_store(board):
    payload = {"items": [1]}
    record = board.percept(payload=payload)
    board.constraint()
    payload["items"].append(2)
    record.payload["items"].append(3)
    board.view("percepts")["p"]["items"].append(4)
    board.kernel.constraints_in_force("t")[0].payload["enabled"] = False
    assert board.view("percepts") == {"p": {"items": [1]}}
    assert board.act(big=True) == "CAP_BLOCKED"


@pytest.mark.parametrize(
    "mistake",
    [
        lambda board: board.percept("_proposals"),
        lambda board: board.percept(scope="forever"),
        lambda board: board.percept(confidence=7),
        lambda board: board.percept(confidence=float("nan")),
        lambda board: board.percept(payload={"n": float("nan")}),
        lambda board: board.percept(input_refs="percepts:t:1"),
        lambda board: board.propose("beliefs", "b", {"depends_on": "p"}),
        lambda board: board.propose("actions", "a", {"requires_beliefs": [["b"]]}),
        lambda board: board.propose("plans", "a", {"steps": {"big": True}}),
        lambda board: board.kernel.write(
            "symbolic_validator", "constraints", "COMMIT", "c", {"blocks_field": ["a"]}, "t"
        ),
        lambda board: board.kernel.commit_action("_proposals", {}, "t", detail={}),
        lambda board: Kernel(min_confidence=7),
        lambda board: Kernel(conflict_confidence_threshold=-1),
    ],
)
def test_bad_input_raises_at_once(board, mistake):
    with pytest.raises(ValueError) as raised:
        mistake(board)
    assert isinstance(raised.value, AgenticError)
    assert board.store.last_seq("t") == 0


def test_a_set_in_a_payload_is_named(board):
    with pytest.raises(TypeError, match=r"a\[0\]"):
        board.percept(payload={"a": [{1}]})


def test_why_reaches_what_was_checked_once_each(board):
    source = board.percept("source")
    percept = board.percept(input_refs=[source.id, "percepts:gone:1"])
    board.percept("unrelated")
    board.believe("p", input_refs=[percept.id])
    prediction, constraint = board.predict("gain", expected_outcome=1), board.constraint()
    assert board.act(predicted=True, requires_beliefs=["b"]) == "COMMITTED"
    first, *rest = (record.id for record in board.kernel.why("actions:t:2"))
    assert first == "actions:t:2"
    assert sorted(rest) == sorted(
        [prediction.id, constraint.id, "beliefs:t:2", "evidence:t:1", percept.id, source.id]
    )
    with pytest.raises(NotFound, match="actions:t:9"):
        board.kernel.why("actions:t:9")


def test_a_new_kernel_goes_on_with_a_long_trace(board):
    with board.store.transaction("t"):
        last = "percepts:t:20000"  # The first cites the last: a cycle.
        for _ in range(20_000):
            last = board.kernel.append(
                "tool", "percepts", "COMMIT", "p", {}, "t", input_refs=[last]
            )
    kernel = Kernel(store=getattr(board.store, "path", board.store))
    assert kernel.write("tool", "percepts", "COMMIT", "p", {}, "t").id == "percepts:t:20001"
    assert len(kernel.why(last)) == 20_000


def test_records_meet_the_published_schema(board):
    schema = json.loads(files("agentic.schemas").joinpath("record.schema.json").read_text())
    board.percept(confidence=0.9, ttl_ms=1, scope="persistent")
    board.believe("p")
    board.clock.ms += 1
    records = [dataclasses.asdict(record) for record in board.store.read("t")]
    assert {record["status"] for record in records} == {"ACTIVE", "EXPIRED", "INVALIDATED"}
    for record in records:
        jsonschema.validate(record, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(records[0] | {"reason": None}, schema)


def test_the_default_store_is_in_memory():
    assert isinstance(Kernel().store, MemoryStore)


def test_session_numbers_its_episodes():
    session = Session()
    assert re.fullmatch("[0-9a-f]{12}", session.session_id)
    for n in (1, 2):
        assert re.fullmatch(f"{session.session_id}-ep{n}-[0-9a-f]{{8}}", session.episode_trace_id())


@pytest.mark.parametrize(
    ("percepts", "code"),
    [
        ({"p": {}}, "OK"),
        ({}, "MISSING_EVIDENCE"),
        ({"p": {"stale": 1, "conflict": 1}}, "STALE_EVIDENCE"),
        ({"p": {"conflict": 1}}, "CONFLICTING_EVIDENCE"),
    ],
)
def test_the_evidence_validator_alone(percepts, code):
    result = EvidenceValidator().validate_belief_commit({"depends_on": ["p"]}, percepts)
    assert (result.ok, result.code) == (code == "OK", code)
    assert result.context == ({} if result.ok else {"percept_key": "p"})


@pytest.mark.parametrize(
    ("action", "code"),
    [
        ({"requires_beliefs": ["yes"], "big": 0}, "OK"),
        ({"requires_beliefs": ["_proposals"]}, "NO_COMMITTED_BELIEF"),
        ({"requires_beliefs": ["no"], "big": 1}, "BELIEF_NOT_SATISFIED"),
        ({"big": 1}, "CAP_BLOCKED"),
    ],
)
def test_the_symbolic_validator_alone(action, code):
    beliefs = {"yes": {"value": 1}, "no": {}, "_proposals": [{}]}
    constraints = {"_proposals": [{}], "cap": {"enabled": True, "blocks_field": "big"}}
    assert SymbolicValidator().validate_action(action, beliefs, constraints).code == code

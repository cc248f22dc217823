"""Compares the store with the ledger, and with what people and the clerks were told."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from agentic import Runs
from agentic.stores import StoreProtocol
from soak.ending import FINISHED, Ending, ending_of
from soak.plan import MOST_UNASKED, TOTALS, stock_of
from soak.scene import Note, Scene

# A run's id and life.
Key = tuple[str, int]


@dataclass
class Findings:
    """What went wrong, one line each."""

    repeated_effects: list[str] = field(default_factory=list)
    hidden_effects: list[str] = field(default_factory=list)
    lost_undos: list[str] = field(default_factory=list)
    wrong_undos: list[str] = field(default_factory=list)
    lost_answers: list[str] = field(default_factory=list)
    lost_submits: list[str] = field(default_factory=list)
    stranded_runs: list[str] = field(default_factory=list)
    # Any error at all counts: none is expected.
    other_errors: list[str] = field(default_factory=list)
    broken_chains: list[str] = field(default_factory=list)


def endings(scene: Scene, store: StoreProtocol) -> list[Ending]:
    """Of every run, pruned or not."""
    kept = [ending_of(Runs(store), row.run_id) for row in store.list_runs()]
    return [*(Ending(**note) for note in scene.notes("pruned")), *kept]


def audit(scene: Scene, ended: list[Ending]) -> Findings:
    found = Findings()
    found.other_errors = [f"{note['who']}: {note['error']}" for note in scene.notes("errors")]
    payments, answers, cancels, pruned = (
        _by_run(scene.notes(topic)) for topic in ("ledger", "answers", "cancels", "pruned")
    )
    paid_jobs = defaultdict(list)
    for payment in scene.notes("ledger"):
        paid_jobs[payment["job"]].append(payment)
    found.repeated_effects = [f"paid {paid}" for paid in paid_jobs.values() if len(paid) > 1]
    expected = {*payments, *_by_run(scene.notes("submitted") + scene.notes("forked"))}
    missing = expected - {(ending.run_id, ending.life) for ending in ended}
    found.lost_submits = [f"{_name(key)} is not in the store" for key in sorted(missing)]
    reserved = {note["stock"] for note in scene.notes("reserved")}
    released = Counter(note["stock"] for note in scene.notes("released"))
    for ending in ended:
        key = ending.run_id, ending.life
        name, paid, is_pruned = _name(key), payments[key], key in pruned
        if ending.broken_chain:
            found.broken_chains.append(f"{name}: {ending.broken_chain}")
            continue
        found.lost_answers += _unheard(ending, answers[key], is_pruned)
        if _is_stranded(ending, is_pruned):
            found.stranded_runs.append(f"{name} is {ending.status}, with {ending.open_requests}")
            continue
        stock = stock_of(*key)
        is_owed = stock in reserved and ending.status != "completed"
        if released[stock] != is_owed:
            lines = found.wrong_undos if released[stock] else found.lost_undos
            lines.append(f"{name} is {ending.status}, and had {released[stock]} releases")
        if ending.status == "cancelled" and paid and not _shows_payment(ending):
            found.hidden_effects.append(f"{name} paid, and does not show it")
        order = [resolution["request"] for resolution in ending.resolutions]
        heard = [answer for id in order for answer in answers[key] if answer["request"] == id]
        is_job_paid = ending.inputs["job"] in paid_jobs
        for problem in _disobeyed(ending, heard, paid, key in cancels, is_job_paid):
            found.lost_answers.append(f"{name} {problem}, after {heard}")
    return found


def _by_run(notes: list[Note]) -> dict[Key, list[Note]]:
    grouped = defaultdict(list)
    for note in notes:
        grouped[note["run_id"], note.get("inputs", note)["life"]].append(note)
    return grouped


def _name(key: Key) -> str:
    return f"{key[0]} (life {key[1]})"


def _is_stranded(ending: Ending, is_pruned: bool) -> bool:
    if ending.status == "failed":
        return not ending.was_cut_off
    return ending.status not in FINISHED or bool(ending.open_requests and not is_pruned)


def _shows_payment(ending: Ending) -> bool:
    if ending.output is not None or "unknown" in ending.open_requests.values():
        return True
    # A retry was a word on an earlier start, and a withdrawal is nobody's word.
    return any(
        resolution["kind"] == "unknown" and resolution["action"] in ("answer", "skip")
        for resolution in ending.resolutions
    )


def _unheard(ending: Ending, answers: list[Note], is_pruned: bool) -> Iterator[str]:
    """The accepted answers that are not their request's one resolution."""
    for answer in answers:
        if is_pruned and answer["request"] in ending.open_requests:
            continue  # It came between the last look at the run and the prune.
        stored = [
            (resolution["by"], resolution["action"])
            for resolution in ending.resolutions
            if resolution["request"] == answer["request"]
        ]
        if stored != [(answer["by"], answer["action"])]:
            yield f"{answer} was accepted, but the store has {stored}"


def _disobeyed(
    ending: Ending, answers: list[Note], paid: list[Note], is_cancelled: bool, is_job_paid: bool
) -> Iterator[str]:
    """How the run's status, payment and output differ from what people's answers call for."""
    last = answers[-1]["action"] if answers else None
    total = TOTALS[ending.inputs["order_id"]]
    granted = [answer["amount"] for answer in answers if answer["action"] in ("approve", "retry")]
    allowed = granted[-1] if granted else total if total <= MOST_UNASKED else None
    if any(payment["amount"] != allowed or last == "reject" for payment in paid):
        yield f"paid {paid} against people's word"
    due = "failed" if ending.was_cut_off else "rejected" if last == "reject" else "completed"
    if ending.status != (due := "cancelled" if is_cancelled else due):
        yield f"ended as {ending.status}, not {due}"
    elif due == "completed":
        # A fork that nobody was asked about may have kept its source's output.
        may_have_kept = ending.run_id != ending.inputs["job"] and not answers and is_job_paid
        output = answers[-1]["value"] if last == "answer" else f"refunded {allowed}"
        if not (paid or may_have_kept):
            yield "completed without a payment"
        elif paid and ending.output != output:
            yield f"gave {ending.output!r}, not {output!r}"

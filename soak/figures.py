"""How much happened in a soak, and how often each fault really landed."""

from collections import Counter

from soak.ending import Ending
from soak.plan import plan_of
from soak.scene import Scene

# For each kind of fault, how many runs in flight each one hit.
Hits = dict[str, list[int]]


def mishaps(scene: Scene) -> dict[str, int]:
    """A full soak in which one of these is 0 has not shown what it claims to."""
    cancels, answers = scene.notes("cancels"), scene.notes("answers")
    warned = Counter(answer["action"] for answer in answers if answer["was_warned"])
    copies = Counter(note["how"] for note in scene.notes("copies"))
    ways = ("backup",) if scene.has_leases else ("copy", "zip")
    return {
        **{f"tasks that copied the store: {how}": copies[how] for how in ways},
        "times it was opened and closed": len(scene.notes("visits")),
        "runs whose payment timed out": len({(*n.values(),) for n in scene.notes("timeouts")}),
        "retries refused, as too early": len(scene.notes("early")),
        "runs taken up from memory": len(scene.notes("kept")),
        "forks": len(scene.notes("forked")),
        "runs pruned": len(scene.notes("pruned")),
        "pruned ids submitted again": sum(note["life"] > 1 for note in scene.notes("submitted")),
        "warned-of starts rejected": warned["reject"],
        "warned-of starts approved": warned["approve"],
        "undos": len(scene.notes("released")),
        "cancels": len(cancels),
        "cancels in the middle of a payment": sum(note["mid_payment"] for note in cancels),
    }


def figures(scene: Scene, ended: list[Ending], hits: Hits) -> dict[str, int]:
    answers = scene.notes("answers")
    unknown = Counter(answer["action"] for answer in answers if answer["kind"] == "unknown")
    statuses = Counter(ending.status for ending in ended)
    landed = {}
    for fault, runs in sorted(hits.items()):
        landed[f"{fault}: times"] = len(runs)
        landed[f"{fault}: times with a run in flight"] = sum(map(bool, runs))
        landed[f"{fault}: runs in flight"] = sum(runs)
    return landed | {
        "drivers that found their claim lost": len(scene.notes("fenced")),
        **mishaps(scene),
        "runs": len(ended),
        "runs of the flow": sum(plan_of(ending.run_id).kind == "flow" for ending in ended),
        **{f"runs {status}": number for status, number in sorted(statuses.items())},
        "payments": len(scene.notes("ledger")),
        "answers accepted": len(answers),
        "answers refused, as the request closed": len(scene.notes("refused")),
        "unknown requests": unknown.total(),
        "unknown, and paid": unknown["answer"],
        "unknown, and not paid": unknown["retry"] + unknown["skip"],
    }

from agentic import HumanInterventionPortal, Plan, task
from tests.support import boom


class Hotels:
    """Bookings, and what was cancelled, in order."""

    def __init__(self):
        self.booked, self.cancelled = [], []

    def cancel(self, output: str, hotel: str) -> None:
        assert output == f"{hotel}-1"
        self.cancelled.append(hotel)

    def reserve(self, hotel: str, nights: int = 1) -> str:
        self.booked.append(hotel)
        return f"{hotel}-1"

    def book(self, **options):
        return task(self.reserve, **{"undo": self.cancel, **options})

    def trip(self, last=boom, hotels="ab", **options):
        """Books one after the other, and then takes the step "last"."""
        plan, steps = Plan("trip"), []
        for hotel in hotels:
            steps.append(plan.add(hotel, self.book(**options), hotel=hotel).after(*steps))
        plan.add("last", last).after(*steps)
        return plan


def go(plan, run_id="r", **options):
    return plan.run(run_id=run_id, check=False, **options)


def decide(result, action, *given, **signed):
    [request] = result.requests
    getattr(HumanInterventionPortal(), action)(request.id, *given, **signed)
    return request


def undone(result):
    return [id for id, task in result.tasks.items() if task.undone]

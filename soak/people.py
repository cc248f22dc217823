"""People who are hasty but honest: they act at once on what they see, and never force."""

import random
import re
import time
from contextlib import suppress
from ctypes import c_int
from datetime import UTC, datetime
from typing import Any

from agentic import HumanInterventionPortal, InputError, NotFound, Request, RequestClosed, Runs
from soak.actors import rounds
from soak.plan import stock_of
from soak.scene import Scene

EDITED_AMOUNT = 120
PUT_OFF_SECONDS = 0.2

Decision = tuple[str, dict[str, Any]]


def answer(scene: Scene, seed: int, name: str, is_over: c_int) -> None:
    person = Person(scene, name, random.Random(f"{seed} {name}"))
    for _ in rounds(0.01, is_over):
        with scene.noting_errors(name):
            person.take_a_request()


class Person:
    def __init__(self, scene: Scene, name: str, chance: random.Random) -> None:
        self._scene, self._name, self._chance = scene, name, chance
        store = scene.open_store()
        self._portal, self._runs = HumanInterventionPortal(store), Runs(store)
        self._put_off: dict[str, float] = {}

    def take_a_request(self) -> None:
        now = time.monotonic()
        ripe = [r for r in self._portal.pending() if self._put_off.get(r.id, 0) < now]
        if ripe:
            request = self._chance.choice(ripe[:2])
            self._put_off[request.id] = now + PUT_OFF_SECONDS
            try:
                self._resolve(request)
            except (RequestClosed, NotFound):
                self._scene.note("refused", request=request.id)

    def _resolve(self, request: Request) -> None:
        life = self._runs.get(request.run_id).inputs["life"]
        if request.task_id != "pay":
            self._see_to_stock(request, stock_of(request.run_id, life))
            return
        if request.failure is not None and request.failure.type == "TimeoutError":
            self._scene.note("timeouts", run_id=request.run_id, life=life)
        is_approval = request.kind == "approval"
        if not (decision := self._judge(request) if is_approval else self._check(request, life)):
            return
        action, arguments = decision
        # Someone else may take the same request meanwhile, or a hung payment go through.
        time.sleep(self._chance.uniform(0, 0.01))
        try:
            getattr(self._portal, action)(request.id, by=self._name, **arguments)
        except InputError as error:
            if action == "retry" and "may still be running" in str(error):
                self._scene.note("early", request=request.id)
            elif not self._portal.get(request.id).run_cancelled:
                raise
            return
        self._scene.note(
            "answers",
            request=request.id,
            run_id=request.run_id,
            life=life,
            kind=request.kind,
            was_warned=is_approval and _warns(request),
            by=self._name,
            action=action,
            amount=arguments.get("parameters", request.parameters)["amount"],
            value=arguments.get("value"),
        )

    def _see_to_stock(self, request: Request, stock: str) -> None:
        """Only the run that reserved it is let release it."""
        has_ended, is_undo = self._has_ended(request), request.task_id != "reserve"
        is_done = self._scene.notes("released" if is_undo else "reserved", about=f'"{stock}"')
        portal, id = self._portal, request.id
        if request.kind == "approval":
            portal.approve(id) if request.parameters["output"] == stock else portal.reject(id)
        elif is_done:
            portal.answer(id, None if is_undo else stock)
        elif is_undo:
            with suppress(InputError):  # It may still be running.
                portal.retry(id)
        elif has_ended:
            portal.skip(id)

    def _has_ended(self, request: Request) -> bool:
        age = (datetime.now(UTC) - request.created_at).total_seconds()
        return bool(request.late or not request.may_be_running or age > self._scene.longest_stall)

    def _judge(self, request: Request) -> Decision:
        """Only a warning makes them look, so a second start that has none is paid."""
        if not _warns(request):
            edit = {"parameters": {"amount": EDITED_AMOUNT}}
            return self._chance.choice([*[("approve", {})] * 2, ("approve", edit), ("reject", {})])
        # The ledger comes last, since a payment moves from the one to the other.
        named = re.findall(r"refund-[\w-]+", request.question)
        if any(map(self._may_yet_pay, named)) or self._scene.payments(request.parameters["job"]):
            return "reject", {}
        return "approve", {}

    def _may_yet_pay(self, run_id: str) -> bool:
        with suppress(NotFound):
            run = self._runs.get(run_id)
            is_unknown = any(request.kind == "unknown" for request in run.requests)
            status = run.tasks["pay"].status if "pay" in run.tasks else None
            return is_unknown or status in ("in_progress", "verifying")
        return False

    def _check(self, request: Request, life: int) -> Decision | None:
        """They look for this run's payment alone. Warning of any other is up to the library."""
        has_ended = self._has_ended(request)
        payments = self._scene.payments(request.parameters["job"])
        if any((paid["run_id"], paid["life"]) == (request.run_id, life) for paid in payments):
            return "answer", {"value": f"found in the ledger, for request {request.id}"}
        if not request.run_cancelled:
            return "retry", {}
        # A skip says that nothing happened, which nobody can say of a payment on its way.
        return ("skip", {}) if has_ended else None


def _warns(request: Request) -> bool:
    return not request.question.startswith("Approve ")

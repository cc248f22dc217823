"""`WebhookNotifier`: tells people of requests, and of failed and stuck runs."""

from __future__ import annotations

import hashlib
import logging
import re
import time
from collections.abc import Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any, Literal

from agentic.durations import Seconds, as_seconds, is_seconds
from agentic.errors import InputError
from agentic.intervention.decisions import has_expired
from agentic.intervention.routing import Person
from agentic.journal import links
from agentic.journal.request import Request
from agentic.journal.result import RunResult
from agentic.journal.state import RunState
from agentic.observers import notices
from agentic.observers.apprise_channel import AppriseChannel
from agentic.observers.channel import BAD_URL, Channel
from agentic.observers.http_channel import HttpChannel
from agentic.observers.inside import run_state
from agentic.observers.subscription import Subscription
from agentic.operations.standstill import Standstill
from agentic.stores import StoreLike
from agentic.tasks.task import Task
from agentic.text import as_name

logger = logging.getLogger("agentic.webhook")

_PATIENCE_MS = 10 * 60 * 1000
# How often `follow` looks for stuck runs. No record tells of them.
_LOOK_SECONDS = 60


class WebhookNotifier(Subscription):
    """Sends notices of a store's requests and runs.

    Call `poll` or `follow`, in any process. The URL shows in no error or log.

    `posted` and `skipped` (dealt with before their turn) count notices; `refused` lists the ids
    of the requests and runs that the endpoint would not take.
    """

    def __init__(
        self,
        url: str,
        format: Literal["json", "slack"] = "json",
        *,
        store: StoreLike = None,
        name: str | None = None,
        timeout: Seconds = 10,
        headers: Mapping[str, str] | None = None,
        link: str | None = None,
        to: str | None = None,
        runs: bool = False,
    ) -> None:
        if not is_seconds(seconds := as_seconds(timeout)) or not seconds:
            raise InputError("timeout must be a number of seconds, above 0")
        if to is not None and not (isinstance(to, str) and to.isprintable() and as_name(to)):
            raise InputError('to must be one name or group, as in to="finance"')
        self._channel = _channel_for(url, format, seconds, dict(headers or {}))
        self._base, self._to = notices.checked_base(link), to
        self.posted = 0
        """How many notices it has posted."""
        self.skipped = 0
        """How many notices were dealt with before their turn."""
        self.refused: list[str] = []
        """The ids of the requests and runs whose notices the endpoint would not take."""
        if name is None:
            whose = self._channel.address + (f"\n{as_name(to)}" if to else "")
            name = f"webhook-{format}-{hashlib.sha256(whose.encode()).hexdigest()[:12]}"
        self._tells_of_runs, self._next_look = runs, 0.0
        hooks = {"run_changed": self._hear_of_run} if runs else {}
        super().__init__(store, name, SimpleNamespace(update=self._hear, **hooks))

    def poll(self) -> int:
        """Post the new notices, and give how many. An outage raises `DeliveryError`."""
        before = self.posted
        super().poll()
        if self._tells_of_runs:
            self._look_for_stuck_runs()
        return self.posted - before

    def _poll_again(self) -> None:
        if time.monotonic() < self._next_look and self._tells_of_runs:
            super().poll()
        else:
            self.poll()

    def close(self) -> None:
        self._channel.close()
        super().close()

    def _hear(self, event_type: str, task: Task, *args: Any) -> None:
        if event_type not in ("intervention_requested", "intervention_reminded"):
            return
        heard: Request = args[0]
        if self._to is not None and not Person(self._to).is_among(notices.addressed_to(heard)):
            return
        row = self.store.get_request(heard.id)
        if row is None or not row.is_open or has_expired(row.body, self.store.clock.now_ms()):
            self.skipped += 1
            logger.info("Request %s is already closed, so it is not posted", heard.id)
        else:
            request = Request.of(links.with_parameters(self.store, row).body)
            self._announce(notices.of_request(event_type, heard, request, self._base))

    def _hear_of_run(self, run: RunResult, old: str, new: str) -> None:
        if new != "failed":
            return
        if (row := self.store.get_run(run.run_id)) is None or row.status != "failed":
            self.skipped += 1
            logger.info("Run %s was resumed or deleted, so it is not posted", run.run_id)
        else:
            occasion = f"{row.created_ms} {run_state(run).changes}"
            self._announce(notices.of_failed_run(run, occasion, self._base))

    def _look_for_stuck_runs(self) -> None:
        """Each is posted once, until it has moved on and is stuck again."""
        store, part = self.store, f"stuck\t{self.name}"
        if (claim := store.claim(self._key)) is None:
            return
        try:
            untold: dict[tuple[str, str], dict[RunResult, int]] = {}
            for row, cause in Standstill(store).stuck_runs():
                seq = store.last_seq(row.run_id)
                if store.get_summary(row.run_id, part) != {"seq": seq}:
                    run = RunResult(row, partial(RunState.load, store, row.run_id))
                    untold.setdefault((row.plan, cause), {})[run] = seq
            for (_, cause), runs in untold.items():
                occasion = str([(run.run_id, run.created_at, seq) for run, seq in runs.items()])
                self._announce(notices.of_stuck_runs(list(runs), cause, occasion, self._base))
                for run, seq in runs.items():
                    with store.transaction(run.run_id):
                        if store.get_run(run.run_id) is not None:
                            store.put_summary(run.run_id, part, {"seq": seq})
        finally:
            claim.release()
        self._next_look = time.monotonic() + _LOOK_SECONDS

    def _announce(self, notice: notices.Notice) -> None:
        is_old = self.store.clock.now_ms() - notice.at_ms >= _PATIENCE_MS
        if self._channel.deliver(notice, is_old):
            self.posted += 1
        else:
            self.refused.append(notice.id)


def _channel_for(url: str, format: str, timeout: float, headers: Mapping[str, str]) -> Channel:
    if format not in notices.PAYLOADS:
        raise InputError('format must be "json" or "slack"')
    if not (isinstance(url, str) and (scheme := re.match(r"\s*([a-z0-9]+)://", url.lower()))):
        raise InputError(BAD_URL)
    if scheme[1] in ("http", "https"):
        return HttpChannel(url.strip(), format, timeout, headers)
    if format != "json" or headers:
        raise InputError("--slack, format and headers are for an https:// URL, not Apprise's")
    return AppriseChannel(url.strip(), timeout)

"""The options of one call to `run`, checked before anything is stored."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any

from agentic.arguments import is_count
from agentic.durations import Seconds
from agentic.engine.rules.quotas import Line
from agentic.errors import InputError
from agentic.executors.loop import EventLoop, shared_loop
from agentic.executors.threads import Threads, of_this_thread
from agentic.journal.names import check_run_id
from agentic.plans.plan import RunOptions
from agentic.stores import StoreLike
from agentic.stores.borrowing import locate
from agentic.text import suggest


@dataclass
class RunSettings:
    run_id: str | None = None
    store: StoreLike = None
    observers: Iterable[Any] = ()
    user_context: Mapping[str, Any] | None = None
    resources: Mapping[str, Any] | None = None
    executor: Executor | None = None
    concurrency: int = 16
    wait: bool = False
    check: bool = True
    budget: Mapping[str, Any] | None = None
    labels: Mapping[str, str] | None = None
    deadline: Seconds | None = None
    # Where its sync and async functions run.
    threads: Threads = field(init=False, default_factory=of_this_thread)
    loop: EventLoop = field(init=False, default_factory=shared_loop)
    # The longest back-off to stay for, in seconds. A worker leaves the run to wait in the store.
    patience: float = field(init=False, default=math.inf)
    # A run of this size, by `Journal.size`, stays in memory when it is left waiting.
    kept_from: float = field(init=False, default=math.inf)
    # With it, a run that waits for a quota rests in the store too.
    quota_line: Line | None = field(init=False, default=None)

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> RunSettings:
        known = RunOptions.__annotations__
        for name in options:
            if name not in known:
                raise InputError(
                    f"there is no run option {name!r}; {suggest(name, known)} "
                    f"(Inputs go in a dict: plan.run({{{name!r}: ...}}).)"
                )
        return cls(**options)

    def __post_init__(self) -> None:
        self.store = locate(self.store)
        if self.run_id is not None:
            check_run_id(self.run_id)
        if not is_count(self.concurrency):
            raise InputError(f"concurrency must be 1 or more, not {self.concurrency!r}")
        if self.executor is not None and not isinstance(self.executor, Executor):
            raise InputError("executor must be a concurrent.futures.Executor, or None for threads")

"""Copying runs to another store, so that none can ever go on in both.

A run that could go on is cancelled in the source, and that is committed first. A record beside
the cancel keeps what it changed, so a copy that stops between the two commits can be finished.
"""

from __future__ import annotations

from collections.abc import Collection
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, field, replace
from secrets import token_hex

from agentic.blackboard import Kernel, cache
from agentic.engine.rules.family import members_of
from agentic.errors import InputError
from agentic.intervention.cancel import cancel_run
from agentic.journal import names
from agentic.journal.state import no_such_run
from agentic.operations.schedules import restoring
from agentic.operations.schedules.moving import start_schedule, stop_schedules, unended_among
from agentic.operations.schedules.state import is_schedule_trace
from agentic.stores import Record, RequestRow, RunRow, transfer
from agentic.stores.files import DamagedFile
from agentic.stores.transfer import SqlStore, Trace
from agentic.tasks.status import FINAL_RUNS, FINISHED_RUNS


@dataclass
class Report:
    """Trace ids, by what became of them."""

    copied: list[str] = field(default_factory=list)
    moved: list[str] = field(default_factory=list)
    present: list[str] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)


class _Refused(Exception):
    pass


def copy_runs(source: SqlStore, target: SqlStore, run_ids: Collection[str] = ()) -> Report:
    """Copy these runs and the persistent records; with no ids, everything."""
    _require_two(source, target)
    for run_id in run_ids:
        if source.get_run(run_id) is None:
            raise no_such_run(run_id)
    schedules, staying = ([], {}) if run_ids else stop_schedules(source, target)
    persistent = source.list_persistent()
    bearers = dict.fromkeys(record.prov.trace_id for record in persistent)
    if run_ids:
        first = [id for id in bearers if id in run_ids or not _can_go_on(source.get_run(id))]
        rest = dict.fromkeys(id for run_id in run_ids for id in members_of(source, run_id))
        rest |= dict.fromkeys(map(names.side_trace, rest))
    else:
        first, rest = list(bearers), dict.fromkeys(r.run_id for r in reversed(source.list_runs()))
        others = transfer.trace_ids(source)
        rest |= dict.fromkeys(id for id in others if id.split(".")[:2] != cache.INDEX.split("."))
    # A stream goes only with its run.
    rest = {id: None for id in rest if not id.startswith(names.stream_trace(""))}
    rest = {id: None for id in rest if not is_schedule_trace(id)}
    copier = _Copier(source, target)
    # First, so that no run arrives ahead of a hold; together, so that the newest stays newest.
    copier.copy(first, persistent)
    # What a run has started goes ahead of every run that must not repeat it.
    copier.line_up(rest)
    for id in sorted(
        rest, key=lambda id: (_can_go_on(source.get_run(id)), copier.places.get(id, 0))
    ):
        if id not in bearers and source.last_seq(id):
            copier.copy([id], [])
    report = copier.report
    if not run_ids:
        restoring.carry_over(source, target)
    for left in schedules:
        if behind := unended_among(source, left.name, report.refused):
            staying[left.name] = f"its run {behind!r} stayed, so it fires nowhere; copy again"
        else:
            has_arrived = start_schedule(target, left)
            (report.moved if has_arrived else report.present).append(f"schedule {left.name}")
    report.refused |= {f"schedule {name}": why for name, why in staying.items()}
    return report


def _can_go_on(run: RunRow | None) -> bool:
    return run is not None and run.status not in FINAL_RUNS


def _require_two(source: SqlStore, target: SqlStore) -> None:
    """One store may have many names, but it gives a claim only once."""
    probe = f"copy\t{token_hex(8)}"
    claims = [source.claim(probe), target.claim(probe)]
    for claim in filter(None, claims):
        claim.release()
    if None in claims:
        raise InputError("FROM and TO are the same store; name two")


class _Copier:
    def __init__(self, source: SqlStore, target: SqlStore) -> None:
        self.report = Report()
        self._source = source
        self._target = target
        self._kernels = Kernel(store=source), Kernel(store=target)
        # Each run's place among those with its order key; and who of them would stay behind.
        self.places: dict[str, int] = {}
        self._staying: dict[str, str] = {}

    def line_up(self, ids: Collection[str]) -> None:
        for key in {run.order_key for run in map(self._source.get_run, ids) if run}:
            line = self._source.read_line(names.order_line(key)) if key else []
            self.places |= {run.run_id: place for place, run in enumerate(line)}
            if key and (left := [run.run_id for run in line if run.run_id not in ids]):
                self._staying[key] = left[0]

    def _require_turn(self, run: RunRow | None) -> None:
        """Runs with one order key move together, and in order."""
        if run is None or run.order_key is None or run.status in FINISHED_RUNS:
            return
        line = self._source.read_line(names.order_line(run.order_key), 1)
        other = self._staying.get(run.order_key) or (line[0].run_id if line else run.run_id)
        if other != run.run_id:
            raise _Refused(
                f"run {other!r} has the same order_key, and would stay; copy them together"
            )

    def copy(self, ids: list[str], order: list[Record]) -> None:
        traces: dict[str, Trace] = {}
        streams: dict[str, Trace | None] = {}
        for id in ids:
            # Outside the transactions, which a large file would keep open for long.
            if not self._target.last_seq(id) and not self._source.latest(id, names.RUN_MOVED):
                with suppress(DamagedFile):
                    transfer.copy_files(self._source, self._target, id)
        with ExitStack() as claims, ExitStack() as in_target, ExitStack() as in_source:
            for id in ids:
                try:
                    self._require_turn(self._source.get_run(id))
                    self._claim(id, claims)
                    in_target.enter_context(self._target.transaction(id))
                    in_source.enter_context(self._source.transaction(id))
                    if (trace := self._lacking(id)) is None:
                        self.report.present.append(id)
                    else:
                        streams[id] = self._stream_of(trace, in_target)
                        transfer.copy_files(self._source, self._target, id)
                        traces[id] = trace
                except (_Refused, DamagedFile) as refusal:
                    self.report.refused[id] = str(refusal)
            moving = [id for id, trace in traces.items() if _can_go_on(trace.run)]
            if moving and (missing := self._missing_constraint(traces)):
                for id in moving:
                    del traces[id]
                    self.report.refused[id] = (
                        f"the constraint {missing!r} would not bind it in the target; "
                        "set that there too, or lift it in the source"
                    )
                moving = []
            beside = {stream.id: stream for id in traces if (stream := streams[id])}
            transfer.extend(
                self._target, traces | beside, [(r.prov.trace_id, r.seq) for r in order]
            )
            for id in moving:
                self._hand_over(traces[id])
        self.report.moved += moving
        self.report.copied += [id for id, trace in traces.items() if not _can_go_on(trace.run)]

    def _stream_of(self, trace: Trace, in_target: ExitStack) -> Trace | None:
        if trace.run is None or not self._source.last_seq(id := names.stream_trace(trace.id)):
            return None
        in_target.enter_context(self._target.transaction(id))
        return self._lacking(id)

    def _claim(self, id: str, claims: ExitStack) -> None:
        if _can_go_on(self._source.get_run(id)):
            if (claim := self._source.claim(id)) is None:
                raise _Refused(
                    "it is being driven; stop its driver or let it finish, and copy again"
                )
            claims.callback(claim.release)

    def _lacking(self, id: str) -> Trace | None:
        """The trace as the target should have it. None if it has."""
        trace = transfer.export(self._source, id)
        if trace.problem:
            raise _Refused(f"its chain is broken: {trace.problem}; restore it from a backup")
        if move := self._source.latest(id, names.RUN_MOVED):
            if self._target.get_cursor(_receipt(id)) == trace.places[move.seq - 2].hash.hex():
                return None
            if move.payload["to"] != self._target.path:
                raise _Refused(f"it was moved to {move.payload['to']}; copy it from there")
            trace = _before(move, trace)
        there, here = self._target.last_seq(id), len(trace.places)
        if shared := min(there, here):
            is_same = transfer.hash_at(self._target, id, shared) == trace.places[shared - 1].hash
            if not is_same or _can_go_on(trace.run) or _can_go_on(self._target.get_run(id)):
                raise _Refused("the target has a different one of that name; neither was changed")
        return trace if there < here else None

    def _missing_constraint(self, arriving: Collection[str]) -> str | None:
        here, there = (kernel.constraints_in_force() for kernel in self._kernels)
        for record in here:
            if record.prov.trace_id in arriving:
                continue
            copy = self._target.get(record.id)
            was_copied = copy and (copy.prov, copy.payload) == (record.prov, record.payload)
            if not was_copied and record.kind not in {other.kind for other in there}:
                return record.kind
        return None

    def _hand_over(self, trace: Trace) -> None:
        source, target, run = self._source, self._target, trace.run
        assert run is not None
        if run.order_key is not None and run.status not in FINISHED_RUNS:
            target.join_line(names.order_line(run.order_key), trace.id, run.status != "queued")
        if waits := target.latest(trace.id, names.RUN_QUOTAS):
            for tag in () if run.status in FINISHED_RUNS else waits.payload["tags"]:
                target.join_line(names.quota_line(tag), trace.id)
        # It outlasts a prune, after which copying again would bring the run back to life.
        target.put_cursor(_receipt(trace.id), trace.places[-1].hash.hex())
        # A read, so that the target has accepted every write before the source gives the run up.
        target.get_run(trace.id)
        if source.latest(trace.id, names.RUN_MOVED) is None:
            requests = [asdict(row) for row in trace.requests if row.is_open]
            move = {"to": target.path, "run": asdict(run), "requests": requests}
            source.append(
                trace.id, "evidence", "COMMIT", names.RUN_MOVED, move, "evidence_validator"
            )
            # A cancel would pass over a failed run.
            source.put_run(replace(run, status="waiting"))
            cancel_run(source, trace.id, "agentic copy", f"moved to {target.path}", is_moving=True)


def _receipt(run_id: str) -> str:
    return f"copy\t{run_id}"


def _before(move: Record, trace: Trace) -> Trace:
    were_open = {row["id"]: RequestRow(**row) for row in move.payload["requests"]}
    return replace(
        trace,
        places=trace.places[: move.seq - 1],
        run=RunRow(**move.payload["run"]),
        requests=[were_open.get(row.id, row) for row in trace.requests],
    )

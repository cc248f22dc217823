"""`@task(cache=)`: another run's output in place of a call.

An entry only says which task of which run has the output, so that deleting the run erases it.
A hit starts like any task, under the kernel's holds and the task's checks, but is no attempt.
"""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any, NamedTuple

from agentic import strict_json
from agentic.arguments import signature_of
from agentic.blackboard.cache import Cache
from agentic.files.references import digests_in
from agentic.inputs import traits
from agentic.journal import links, names
from agentic.tasks.definition import AnyDefinition, missing_outputs

if TYPE_CHECKING:
    from agentic.engine.start import Start
    from agentic.engine.steps.task import TaskStep
    from agentic.journal.writer import Journal

logger = logging.getLogger("agentic")


class Hit(NamedTuple):
    output: Any
    run_id: str
    record_id: str


def may_hit(node: TaskStep, definition: AnyDefinition) -> bool:
    """Not once the cache has been tried, nor where someone has asked for a call."""
    state, fork = node.state, node.run.fork
    if definition.options.cache is None or node.has_missed:
        return False
    if state.failure or state.fallback or state.decision or state.once or state.approvers:
        return False
    return not fork or all(
        id not in fork["redo"]
        for around in node.lineage()
        for id in (around.id, names.step_path(around.id))
    )


def look_up(start: Start) -> bool:
    """Sets the start's key and hit. After a miss, a task queues again for its step's limits."""
    node, options = start.node, start.definition.options
    if options.cache is None or not start.has_slot:
        return True
    start.cache_key = key = _key(start)
    if not may_hit(node, start.definition):
        return True
    start.hit = _find(start, key, options.cache) if key else None
    if start.hit is None and (options.concurrency or options.rate):
        node.has_missed = True
        node.scheduler.slots.enqueue(node, options)
        return False
    return True


def _key(start: Start) -> str | None:
    definition, run, parameters = start.definition, start.node.run, start.parameters
    function, options = definition.function, definition.options
    if function.code_digest is None:
        return None
    fn: Any = function.fn
    if fn.__defaults__ or fn.__kwdefaults__:
        for name, parameter in signature_of(fn).parameters.items():
            is_given = name in parameters or name == function.hints.context_parameter
            if not is_given and parameter.default is not parameter.empty:
                logger.warning(
                    "Task %r is not cached: the default of %s is no JSON", start.node.id, name
                )
                return None
    seen = {
        name: value
        for name, value in run.user_context.items()
        if function.hints.context_parameter and (options.context is None or name in options.context)
    }
    # Below the top, a function can tell one order of keys from another.
    values = [list(map(list, sorted(each.items()))) for each in (parameters, seen)]
    given = [strict_json.dumps(values), traits.traits_of(values), sorted(map(str, start.secrets))]
    code = [function.code_digest, definition.schema_digest, options.version]
    return "task-" + strict_json.digest([run.plan, code, given])


def _find(start: Start, key: str, seconds: float) -> Hit | None:
    journal = start.node.journal
    if (entry := Cache(journal.kernel, seconds).get(key)) is None:
        return None
    run_id = entry.payload["run_id"]
    record = journal.store.latest(run_id, names.TASK + entry.payload["task_id"], "percepts")
    if record is None or record.status != "ACTIVE" or record.payload.get("cache_key") != key:
        return None
    if record.prov.ts_ms + seconds * 1000 <= start.node.now_ms():
        return None
    try:
        output = links.Reader(journal.store, run_id).payload_of(record)["output"]
    except links.MissingSource:
        return None
    # The other run may be deleted at any moment.
    if not all(journal.files.ask("keep_file", digest) for digest in digests_in(output)):
        return None
    # It has met the schemas, which are in the key.
    if missing_outputs(start.definition.options.required_outputs, output):
        return None
    return Hit(output, run_id, record.id)


def offer(journal: Journal, seconds: float, task_ids: dict[str, str]) -> None:
    """Once the outputs of these tasks, each under its key, are stored."""
    entries = {key: {"run_id": journal.state.run_id, "task_id": id} for key, id in task_ids.items()}
    Cache(journal.kernel, seconds).put(entries)

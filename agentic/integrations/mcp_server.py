"""Plans as the tools of an MCP server. The model that starts a run may not approve it."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from agentic import strict_json
from agentic.errors import AgenticError, InputError, NotFound, PlanError
from agentic.extras import require_extra
from agentic.inputs.validator import InputValidator
from agentic.intervention.portal import HumanInterventionPortal
from agentic.operations.runs import Runs
from agentic.plans.plan import Plan
from agentic.stores import StoreProtocol
from agentic.text import suggest

require_extra("`agentic mcp`", "mcp")

import anyio.to_thread  # noqa: E402
from mcp import types  # noqa: E402
from mcp.server.lowlevel import Server  # noqa: E402

# A quick run then needs no second call.
_WAIT_SECONDS, _POLL_SECONDS = 10.0, 0.02
_MOST_REQUESTS = 100
_TEXT = {"type": "string"}
_RUN_ID = {**_TEXT, "description": "Names the job. The same id never starts a second run."}
_DECISION = {
    "request_id": _TEXT,
    "action": {"enum": ["approve", "reject", "answer", "retry", "skip"]},
    "value": {"description": "For answer: the answer. For approve or retry: edited parameters."},
    "note": _TEXT,
}


def _object(properties: dict[str, Any], *required: str) -> dict[str, Any]:
    closed = {"type": "object", "additionalProperties": False}
    return {**closed, "properties": properties, "required": [*required]}


class PlanTools:
    """It shows only the runs and requests of its own plans. A worker must drive them."""

    def __init__(self, plans: Sequence[Plan], store: StoreProtocol, decider: str | None) -> None:
        self._names = [plan.name for plan in plans]
        self._store, self._decider = store, decider
        self._portal = HumanInterventionPortal(store)
        self._tools: dict[str, tuple[types.Tool, Callable[[dict[str, Any]], Any]]] = {}
        for plan in plans:
            name = "start_" + re.sub(r"[^A-Za-z0-9_-]", "_", plan.name)[:58]
            told = f"Start a run of {plan.name}. {plan.goal or vars(plan).get('__doc__') or ''}"
            self._add(name, told.strip(), _inputs_of(plan), partial(self._start, plan))
        reading = _object({"run_id": _TEXT}, "run_id")
        self._add("read_run", "A run's status, output and open requests.", reading, self._read)
        self._add("list_inbox", "The requests that wait for a person.", _object({}), self._inbox)
        if decider is not None:
            deciding = _object(_DECISION, "request_id", "action")
            self._add("decide", f"Decide a request, as {decider}.", deciding, self._decide)

    def _add(
        self, name: str, told: str, schema: Any, call: Callable[[dict[str, Any]], Any]
    ) -> None:
        if name in self._tools:
            raise PlanError(f"two plans would both be the tool {name}; rename one")
        hints = types.ToolAnnotations(read_only_hint=name in ("read_run", "list_inbox"))
        tool = types.Tool(name=name, description=told, input_schema=schema, annotations=hints)
        self._tools[name] = tool, call

    def server(self) -> Server[Any]:
        async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
            return types.ListToolsResult(tools=[tool for tool, _ in self._tools.values()])

        async def call_tool(
            context: Any, params: types.CallToolRequestParams
        ) -> types.CallToolResult:
            try:
                value = await anyio.to_thread.run_sync(
                    self._call, params.name, params.arguments or {}
                )
            except AgenticError as error:
                return types.CallToolResult(
                    content=[types.TextContent(text=str(error))], is_error=True
                )
            text = types.TextContent(text=strict_json.dumps(value))
            return types.CallToolResult(content=[text], structured_content=value)

        return Server("agentic", on_list_tools=list_tools, on_call_tool=call_tool)

    def _call(self, name: str, arguments: dict[str, Any]) -> Any:
        if name not in self._tools:
            raise NotFound(f"there is no tool {name!r}; {suggest(name, self._tools)}")
        tool, call = self._tools[name]
        if not name.startswith("start_"):  # A plan checks its own inputs.
            arguments = InputValidator(tool.input_schema, trusted=True).validate(arguments)
        return call(arguments)

    def _start(self, plan: Plan, arguments: dict[str, Any]) -> Any:
        is_ours = _inputs_of(plan)["properties"]["run_id"] is _RUN_ID
        run_id = arguments.pop("run_id", None) if is_ours else None
        return self._once_at_rest(plan.submit(arguments, run_id=run_id, store=self._store))

    def _once_at_rest(self, run_id: str) -> Any:
        until, store = time.monotonic() + _WAIT_SECONDS, self._store
        while time.monotonic() < until and (row := store.get_run(run_id)):
            if row.wake_ms is None or row.wake_ms > store.clock.now_ms():
                break
            time.sleep(_POLL_SECONDS)
        return self._read({"run_id": run_id})

    def _read(self, arguments: dict[str, Any]) -> Any:
        run = Runs(self._store).get(arguments["run_id"])
        self._require_served(run.plan, f"run {run.run_id!r}")
        undone = [id for id, task in run.tasks.items() if task.undone]
        failed = {
            id: str(task.failure) for id, task in run.tasks.items() if task.status == "failed"
        }
        return {
            "run_id": run.run_id,
            "status": str(run.status),
            "output": run.output,
            "failures": failed | ({run.plan: str(run.failure)} if run.failure else {}),
            "requests": [_shown(request) for request in run.requests[:_MOST_REQUESTS]],
            **({"undone": undone} if undone else {}),
        }

    def _inbox(self, arguments: dict[str, Any]) -> Any:
        found = (self._portal.pending(plan=name, limit=_MOST_REQUESTS) for name in self._names)
        return {"requests": [_shown(request) for requests in found for request in requests]}

    def _decide(self, arguments: dict[str, Any]) -> Any:
        request, action = self._portal.get(arguments["request_id"]), arguments["action"]
        self._require_served(request.plan, f"request {request.id}")
        if "value" in arguments and action in ("reject", "skip"):
            raise InputError(f"{action} takes no value; put your reason in note")
        values = [arguments.get("value")] if action in ("answer", "approve", "retry") else []
        getattr(self._portal, action)(
            request.id, *values, by=self._decider, note=arguments.get("note")
        )
        return self._once_at_rest(request.run_id)

    def _require_served(self, plan: str, what: str) -> None:
        if plan not in self._names:
            raise NotFound(f"{what} is of no plan that this server has")


def _inputs_of(plan: Plan) -> dict[str, Any]:
    declared = plan.input_validator.schema if plan.input_validator else None
    if not isinstance(declared, dict):
        needed = plan.blueprint().needed_inputs
        declared = {"properties": {name: {} for name in needed}, "required": [*needed]}
    return {
        **declared,
        "type": "object",
        "properties": {"run_id": _RUN_ID, **declared.get("properties", {})},
    }


def _shown(request: Any) -> dict[str, Any]:
    told = request.to_dict()
    fields = ("id", "run_id", "task_id", "kind", "question", "parameters", "answer_schema")
    failure = {"failure": str(request.failure)} if request.failure else {}
    return {**{name: told[name] for name in fields}, "actions": [*request.actions], **failure}

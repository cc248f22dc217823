"""One attempt as a job for any executor: JSON in, the function, JSON or a failure out."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

from agentic import strict_json
from agentic.errors import OutcomeUnknown, OutputError
from agentic.executors.django import close_dropped_connections, fresh_connections
from agentic.executors.loop import shared_loop
from agentic.executors.remote import RemoteLink
from agentic.executors.secrets import Secrets, bare_copy
from agentic.executors.task_log import Logged, TaskLog
from agentic.files.references import digests_in
from agentic.files.run_files import RunFiles, opening_from
from agentic.inputs.validator import InputValidator
from agentic.tasks.amounts import Amounts
from agentic.tasks.context import Context
from agentic.tasks.exceptions import within
from agentic.tasks.failure import Failure
from agentic.tasks.function import TaskFunction
from agentic.tasks.guards import Guards, under


class Fault(Enum):
    """Where an attempt went wrong, which decides whether it may be repeated."""

    INPUT = auto()  # the function was never called
    RAISED = auto()
    OUTPUT = auto()  # it returned, and what it gave was refused
    UNKNOWN = auto()  # it timed out, was cut off, or says that it cannot tell


@dataclass
class CallOutcome:
    output: Any = None
    fault: Fault | None = None
    error: BaseException | None = field(default=None, repr=False)
    failure: Failure | None = None
    spent: Amounts = field(default_factory=dict)
    # What it emitted, if it had no way to tell the driver meanwhile.
    chunks: Sequence[Any] = ()
    logged: Sequence[Logged] = ()
    seconds: float = 0.0
    has_secrets: bool = False
    cited: tuple[str, ...] = ()
    # The `output` that a check refused, for a person to see.
    refused: dict[str, Any] | None = None

    @classmethod
    def of_error(cls, fault: Fault, error: BaseException) -> CallOutcome:
        return cls(fault=fault, error=error, failure=Failure.of(error))

    @property
    def cause(self) -> BaseException | None:
        """The error as callers may see it. Its attributes and frames could hold a secret."""
        if self.has_secrets and self.error is not None and self.failure is not None:
            return bare_copy(self.error, self.failure)
        return self.error

    def __getstate__(self) -> dict[str, Any]:
        from agentic.executors.packing import pack_error

        if (error := self.cause) is None or self.failure is None:
            return self.__dict__
        return {**self.__dict__, "error": pack_error(error, self.failure.message)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        from agentic.executors.packing import unpack_error

        self.__dict__.update(state)
        if state["error"] is not None:
            self.error = unpack_error(state["error"], str(self.failure))


@dataclass(slots=True)
class FunctionCall:
    """It never raises: every error comes back in the outcome."""

    function: TaskFunction
    parameters: dict[str, Any]
    context: Context | None
    # Given when the parameters hold secrets, whose values are validated only here.
    secret_schema: Any = None
    guards: Guards = field(default_factory=Guards)
    files: RunFiles | None = None
    log: TaskLog = field(default_factory=TaskLog)
    _secrets: Secrets | None = field(default=None, repr=False)
    _stage: Fault = Fault.INPUT
    _began: float = 0.0

    def run(self) -> CallOutcome:
        """On an executor's own thread or process."""
        if not isinstance(outcome := self.begin(), CallOutcome):
            outcome = shared_loop().resolve(self.arun(outcome))
        assert isinstance(outcome, CallOutcome)
        outcome.logged = self.log.close()
        return outcome

    def begin(self) -> CallOutcome | Awaitable[Any]:
        """Call the function. What it gives to await is for `arun`."""
        try:
            with under(self.guards), self.log, fresh_connections(), opening_from(self.files):
                value = self._call()
            return value if hasattr(value, "__await__") else self._kept(self._returned(value))
        except BaseException as error:
            return self._raised(error)

    async def arun(self, awaitable: Awaitable[Any] | None = None) -> CallOutcome:
        try:
            with under(self.guards), self.log, opening_from(self.files):
                try:
                    value = await (self._call() if awaitable is None else awaitable)
                except Exception:
                    await close_dropped_connections()
                    raise
            outcome = self._returned(value)
            if not digests_in(outcome.output):
                return outcome
            import asyncio

            return await asyncio.to_thread(self._kept, outcome)
        except BaseException as error:
            return self._raised(error)

    def _call(self) -> Any:
        hints, parameters = self.function.hints, self.parameters
        if self.secret_schema is not None:
            self._secrets = Secrets(parameters)
            self.log.mask = self._secrets.redact_message
            validator = InputValidator(self.secret_schema, trusted=True)
            parameters = validator.validate_revealed(self._secrets.reveal(parameters))
        arguments = hints.load_parameters(parameters)
        if hints.context_parameter is not None and self.context is not None:
            if self._secrets is not None:
                self.context._screen = self._secrets.redact
                self.context._screen_chunk = self._secrets.screen_chunk
            arguments[hints.context_parameter] = self.context
        self._stage, self._began = Fault.RAISED, time.monotonic()
        return self.function.fn(**arguments)

    def _returned(self, value: Any) -> CallOutcome:
        outcome = self._wound_up(CallOutcome())
        self._stage = Fault.OUTPUT
        if self.context is not None:
            # The function may have caught the error that the limit raised.
            self.context._check_tokens()
            outcome.cited = tuple(dict.fromkeys(self.context.cited))
        with opening_from(self.files):
            outcome.output = self.function.hints.dump_output(value)
        if isinstance(outcome.output, (str, list, dict)):
            strict_json.check_size(outcome.output, "the output")
        if self._secrets is not None and self._secrets.appear_in(outcome.output):
            raise OutputError("the output contains a secret, and outputs are stored; leave it out")
        return outcome

    def _kept(self, outcome: CallOutcome) -> CallOutcome:
        if self._secrets is not None and self._secrets.appear_in_files(outcome.output):
            raise OutputError("a file in the output contains a secret; leave it out")
        if self.files is not None:
            self.files.keep_output(outcome.output, self.parameters)
        return outcome

    def _raised(self, error: BaseException) -> CallOutcome:
        is_unknown = any(issubclass(type(each), OutcomeUnknown) for each in within(error))
        fault = Fault.UNKNOWN if is_unknown else self._stage
        outcome = self._wound_up(CallOutcome.of_error(fault, error))
        if self._secrets is None or outcome.failure is None:
            return outcome
        failure = self._secrets.redact_failure(outcome.failure)
        return replace(outcome, failure=failure, has_secrets=True)

    def _wound_up(self, outcome: CallOutcome) -> CallOutcome:
        outcome.seconds = time.monotonic() - self._began if self._began else 0.0
        self.log.end_print()
        if self.context is not None:
            outcome.spent, link = self.context._spent, self.context._link
            for chunk in self._secrets.last_chunks() if self._secrets else ():
                link.tell("chunk", {"chunk": chunk})
            if isinstance(link, RemoteLink):
                outcome.chunks = link.untold
        return outcome

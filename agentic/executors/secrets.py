"""Reads a call's secrets, and keeps their values out of all that the call gives back."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any

from agentic import strict_json
from agentic.errors import AgenticError, InputError, Problem
from agentic.files.references import KEY, Held, references_in
from agentic.files.search import holds_any
from agentic.inputs.mask import Mask
from agentic.inputs.references import Secret, find
from agentic.inputs.traits import unset_in, with_unset
from agentic.tasks.exceptions import leaves, rebuilt
from agentic.tasks.failure import Failure


class Secrets:
    def __init__(self, parameters: dict[str, Any]) -> None:
        found = list(find(parameters, Secret))
        self._values = {secret.name: os.environ.get(secret.name, "") for _, secret in found}
        problems = [
            Problem(strict_json.format_path(path), f"set the environment variable {secret.name}")
            for path, secret in found
            if not self._values[secret.name].strip()
        ]
        if problems:
            raise InputError("a secret is not set", problems)
        self._mask = Mask(self._values.items())
        self._held_back = ""

    def reveal(self, value: Any) -> Any:
        if isinstance(value, Secret):
            return self._values[value.name]
        if isinstance(value, dict):
            return with_unset({key: self.reveal(v) for key, v in value.items()}, unset_in(value))
        return [self.reveal(item) for item in value] if isinstance(value, list) else value

    def redact(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._mask.redact(value)
        if isinstance(value, dict):
            return {self.redact(key): self.redact(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.redact(item) for item in value]
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        return self._mask.labels.get(str(value), value) if is_number else value

    def screen_chunk(self, chunk: Any) -> list[Any]:
        """What may be emitted now. Text that could be the start of a value waits for the rest."""
        if not isinstance(chunk, str):
            return [*self.last_chunks(), self.redact(chunk)]
        text = self._mask.redact(self._held_back + chunk)
        values = [value.strip() for value in self._values.values()]
        starts = range(max(0, len(text) - max(map(len, values))), len(text))
        cut = next((n for n in starts if any(v.startswith(text[n:]) for v in values)), len(text))
        self._held_back = text[cut:]
        return [text[:cut]] if cut else []

    def last_chunks(self) -> list[str]:
        held_back, self._held_back = self._held_back, ""
        return [held_back] if held_back else []

    def appear_in(self, value: Any) -> bool:
        return bool(self.redact(value) != value)

    def appear_in_files(self, value: Any) -> bool:
        return any(
            holds_any(found[KEY].content, self._mask.labels, media_type=found["media_type"])
            for _, found in references_in(value)
            if isinstance(found[KEY], Held)
        )

    def redact_message(self, text: str) -> str:
        return self._mask.redact_message(text)

    def redact_failure(self, failure: Failure) -> Failure:
        redact = self.redact_message
        return Failure(failure.type, redact(failure.message), redact(failure.traceback))


def bare_copy(error: BaseException, failure: Failure) -> BaseException:
    """An error of the same type if it can be, with the failure's message and nothing else."""
    cls, args = type(error), [failure.message]
    if isinstance(error, BaseExceptionGroup):
        return _printable(cls, [*args, [bare_copy(leaf, failure) for leaf in leaves(error)]])
    return _printable(cls, args)


def _printable(cls: type[BaseException], args: list[Any]) -> BaseException:
    with suppress(BaseException):
        copy = rebuilt(cls, args)
        str(copy), repr(copy)
        return copy
    # Its own text needs the attributes that were left out. A subclass still meets `retry_on`.
    plain = {"__str__": BaseException.__str__, "__repr__": BaseException.__repr__}
    with suppress(Exception):
        return rebuilt(type(cls.__name__, (cls,), plain), args)
    return AgenticError(f"{cls.__name__}: {args[0]}")

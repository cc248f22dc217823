"""Deciding a request in the person's editor. What they typed is never thrown away."""

import json
import sys
from collections.abc import Callable
from tempfile import NamedTemporaryFile
from typing import Any

import click

from agentic import strict_json
from agentic.cli.output import complain
from agentic.errors import InputError, LimitError
from agentic.journal.request import Request

_BLANKS = {"object": {}, "array": [], "string": ""}


def _wants_another_try(error: Exception) -> bool:
    if not sys.stdin.isatty():
        return False
    complain(str(error))
    return click.confirm("Edit it again?", default=True, err=True)


def edit_parameters(
    request: Request,
    edits: dict[str, Any],
    submit: Callable[[dict[str, Any]], Request],
    again: Callable[[Exception], bool] = _wants_another_try,
) -> Request:
    def submit_whole(edited: Any) -> Request:
        if not isinstance(edited, dict):
            raise InputError("the parameters must stay one JSON object")
        # Edits are merged, so the task would still get what the person believes is gone.
        if gone := [name for name in request.parameters if name not in edited]:
            raise InputError(f"an edit cannot remove {gone[0]!r}; put it back, with a new value")
        return submit(edited)

    return _edit(request.parameters | edits, submit_whole, again)


def edit_answer(
    request: Request,
    first: Any,
    submit: Callable[[Any], Request],
    again: Callable[[Exception], bool] = _wants_another_try,
) -> Request:
    if first is None and isinstance(schema := request.answer_schema, dict):
        first = _BLANKS.get(str(schema.get("type")))
        if first == {}:
            first = dict.fromkeys(schema.get("required", ()))
    return _edit(first, submit, again)


def _edit(
    document: Any, submit: Callable[[Any], Request], again: Callable[[Exception], bool]
) -> Request:
    text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
    text = "".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text)
    # Bytes, so that a file saved in another encoding can be kept too.
    typed = shown = text.encode()
    try:
        while True:
            typed = _saved(typed)
            try:
                return submit(_parsed(typed))
            except (InputError, LimitError) as error:
                if not again(error):
                    raise
    except BaseException:
        if typed != shown:
            with NamedTemporaryFile(prefix="agentic-edit-", suffix=".json", delete=False) as file:
                file.write(typed)
            complain(f"What you typed is kept in {file.name}")
        raise


def _saved(text: bytes) -> bytes:
    try:
        saved = click.edit(text, extension=".json")
    except click.ClickException as error:
        raise InputError(
            f"{error.message}, so nothing was decided; check $VISUAL or $EDITOR"
        ) from None
    if saved is None:
        raise InputError("the file was not saved, so nothing was decided")
    return saved


def _parsed(text: bytes) -> Any:
    try:
        return strict_json.parse(text.decode("utf-8-sig"))
    except (strict_json.NotJson, UnicodeDecodeError) as error:
        raise InputError(f"the edit is not valid JSON in UTF-8: {error}") from None

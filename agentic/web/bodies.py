"""What the API's POST routes take."""

from typing import Any, TypeVar

from fastapi import Depends, Request
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from agentic import strict_json
from agentic.errors import InputError, Problem


class Body(BaseModel):
    # A misspelt `parameters` must not approve the unedited ones.
    model_config = ConfigDict(extra="forbid", strict=True)
    by: Any = Field(None, description="Ignored: the signed-in name is stored.")


class Noted(Body):
    note: str | None = None


class Edit(Noted):
    parameters: dict[str, Any] | None = None


class Retry(Edit):
    force: bool = Field(False, description="Even if the first start may still be running.")


class Answer(Noted):
    value: Any


class Tagged(Noted):
    tag: str


class Release(Noted):
    only: list[str] | None = Field(None, description="The holds to lift, by `record_id`; else all.")


class Event(Body):
    name: str
    value: Any = None
    key: str | None = None


Model = TypeVar("Model", bound=Body)


def body_of(model: type[Model]) -> Any:
    """Strict JSON, whatever its content type; an empty body is `{}`."""

    async def read(request: Request) -> Model:
        try:
            return model.model_validate(strict_json.parse((await request.body()).decode() or "{}"))
        except ValidationError as error:
            problems = [
                Problem(strict_json.format_path(e["loc"]), e["msg"]) for e in error.errors()
            ]
            raise InputError("the body is not valid", problems) from None
        except ValueError as error:
            raise InputError(f"the body is not JSON: {error}") from None

    return Depends(read)

"""`OpenAIModel`: any OpenAI-compatible chat endpoint, through the official client."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

from agentic.arguments import is_count
from agentic.durations import Seconds, as_seconds
from agentic.errors import InputError
from agentic.extras import needs_extra
from agentic.planner.model import ModelError, Prompt, Reply

_LONGEST_ERROR = 1000
# The client insists on a key, and a local server needs none.
_NO_KEY = "no-key"
# OpenAI refuses a strict schema that holds one of these in a name or a listed value.
_UNSAYABLE = re.compile(r'["\\\x00-\x1f]')


class OpenAIModel:
    """A planner's model at an OpenAI-compatible chat endpoint.

    `options`, such as `temperature=0`, go into every request.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        max_tokens: int = 4096,
        timeout: Seconds = 120,
        **options: Any,
    ) -> None:
        try:
            import openai  # noqa: F401
        except ImportError:
            raise ModelError(needs_extra("OpenAIModel", "openai")) from None
        if not isinstance(name, str) or not name:
            raise InputError('give the name of a model, as in OpenAIModel("my-model")')
        if not is_count(max_tokens):
            raise InputError(f"max_tokens must be 1 or more, not {max_tokens!r}")
        self.name = name
        """The model's name at the endpoint."""
        self._base_url = base_url or os.environ.get("OPENAI_BASE_URL") or None
        self._api_key = api_key
        self._max_tokens = max_tokens
        self._timeout = as_seconds(timeout)
        self._options = options
        # Other servers may ignore the newer name, and OpenAI's newer models refuse the older.
        is_openai = self._base_url is None or urlsplit(self._base_url).hostname == "api.openai.com"
        self._limit_name = "max_completion_tokens" if is_openai else "max_tokens"

    def __repr__(self) -> str:
        return f"<OpenAIModel {self.name!r}>"

    def __call__(self, prompt: Prompt) -> Reply:
        key = self._key()
        try:
            return self._complete(prompt, key)
        except Exception as error:
            cause = f" ({error.__cause__})" if error.__cause__ else ""
            told = f"{type(error).__name__}: {error}{cause}".replace(key, "[the key]")
        # Outside the handler: the client's error holds the request, and a server may echo the key.
        raise ModelError(
            f"model {self.name!r} gave no reply; check its name, the base URL and OPENAI_API_KEY. "
            f"{told[:_LONGEST_ERROR]}"
        )

    def _key(self) -> str:
        key = (self._api_key or os.environ.get("OPENAI_API_KEY", "")).strip()
        if not key and self._base_url is None:
            raise ModelError("set OPENAI_API_KEY, or give the base URL of a server that needs none")
        # An error about a bad header would show the key escaped, where it cannot be blanked.
        if not (key.isascii() and key.isprintable()):
            raise ModelError("the API key has a line break or a non-ASCII character; copy it again")
        return key or _NO_KEY

    def _complete(self, prompt: Prompt, key: str) -> Reply:
        import openai

        from agentic.connectors.urls import is_loopback

        is_strict = not _has_unsayable_name(prompt.schema)
        shape = {"name": "plan", "strict": is_strict, "schema": _sayable(prompt.schema)}
        request: dict[str, Any] = {
            **self._options,
            "model": self.name,
            "messages": prompt.messages,
            "response_format": {"type": "json_schema", "json_schema": shape},
        }
        limit = min(self._max_tokens, prompt.max_tokens or self._max_tokens)
        # The client would send even a local server's prompt and key to $HTTP_PROXY.
        url = self._base_url
        is_local = url is not None and url.startswith("http:") and is_loopback(url)
        http = openai.DefaultHttpxClient(trust_env=not is_local)
        with openai.OpenAI(
            base_url=url, api_key=key, timeout=self._timeout, http_client=http
        ) as client:
            completion = self._create(client, request, limit)
        choices = getattr(completion, "choices", None)
        # A gateway that has already sent status 200 can only put its error in the body.
        for part in (completion, *(choices or ())):
            if error := getattr(part, "error", None):
                raise ValueError(f"the server answered with an error: {error}")
        if not choices:
            body = (
                completion.to_dict(warnings=False) if hasattr(completion, "to_dict") else completion
            )
            raise ValueError(f"this is no chat completion (a base URL usually ends in /v1): {body}")
        choice = completion.choices[0]
        is_filtered = choice.finish_reason == "content_filter"
        return Reply(
            choice.message.content or "",
            tokens=completion.usage.total_tokens if completion.usage else None,
            truncated=choice.finish_reason == "length",
            refusal=choice.message.refusal or ("a content filter" if is_filtered else None),
        )

    def _create(self, client: Any, request: dict[str, Any], limit: int) -> Any:
        import openai

        name = self._limit_name
        try:
            return client.chat.completions.create(**request | {name: limit})
        except openai.BadRequestError as error:
            # One of OpenAI's models behind a gateway asks for the newer name.
            if name != "max_tokens" or "max_completion_tokens" not in str(error):
                raise
        completion = client.chat.completions.create(**request | {"max_completion_tokens": limit})
        self._limit_name = "max_completion_tokens"
        return completion


def _sayable(schema: Any) -> Any:
    """Without the lists of values that cannot be sent. The draft's check still applies them."""
    if isinstance(schema, list):
        return [_sayable(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: _sayable(value)
        for key, value in schema.items()
        if not (key == "enum" and isinstance(value, list) and _is_unsayable(value))
    }


def _has_unsayable_name(schema: Any) -> bool:
    if isinstance(schema, dict):
        return _is_unsayable(schema) or _has_unsayable_name([*schema.values()])
    return isinstance(schema, list) and any(map(_has_unsayable_name, schema))


def _is_unsayable(names: Iterable[Any]) -> bool:
    return any(_UNSAYABLE.search(str(name)) for name in names)

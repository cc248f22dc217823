"""`OpenAIModel`: any OpenAI-compatible chat endpoint, through the official client."""

from __future__ import annotations

import os
from typing import Any

from agentic.errors import InputError
from agentic.extras import needs_extra
from agentic.planner.model import ModelError, Prompt, Reply
from agentic.tasks.options import is_count

_LONGEST_ERROR = 1000
# The client insists on a key, and a local server needs none.
_NO_KEY = "no-key"


class OpenAIModel:
    """`options`, such as `temperature=0`, go into every request."""

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        max_tokens: int = 4096,
        timeout: float = 120,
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
        self._base_url = base_url or os.environ.get("OPENAI_BASE_URL") or None
        self._api_key = api_key
        self._max_tokens = max_tokens
        self._timeout = timeout
        self._options = options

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

        shape = {"name": "plan", "strict": True, "schema": prompt.schema}
        request: dict[str, Any] = {
            **self._options,
            "model": self.name,
            "messages": prompt.messages,
            "response_format": {"type": "json_schema", "json_schema": shape},
            "max_completion_tokens": min(self._max_tokens, prompt.max_tokens or self._max_tokens),
        }
        # The client would send even a local server's prompt and key to $HTTP_PROXY.
        url = self._base_url
        is_local = url is not None and url.startswith("http:") and is_loopback(url)
        http = openai.DefaultHttpxClient(trust_env=not is_local)
        with openai.OpenAI(
            base_url=url, api_key=key, timeout=self._timeout, http_client=http
        ) as client:
            completion = client.chat.completions.create(**request)
        if not getattr(completion, "choices", None):
            raise ValueError("the answer is no chat completion; a base URL usually ends in /v1")
        choice = completion.choices[0]
        is_filtered = choice.finish_reason == "content_filter"
        return Reply(
            choice.message.content or "",
            tokens=completion.usage.total_tokens if completion.usage else None,
            truncated=choice.finish_reason == "length",
            refusal=choice.message.refusal or ("a content filter" if is_filtered else None),
        )

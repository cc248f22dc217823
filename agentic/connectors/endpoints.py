"""`http(base_url)`: an API, whose endpoints are tasks."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from inspect import Parameter, Signature
from typing import TYPE_CHECKING, Any

from agentic import strict_json
from agentic.arguments import is_count
from agentic.blackboard.cache import Cache
from agentic.connectors.auth import HEADER_NAME, HEADER_VALUE, Auth, Credential, bearer
from agentic.connectors.errors import ServiceUnavailable
from agentic.connectors.urls import PathTemplate, checked_base, is_loopback
from agentic.durations import Seconds, as_seconds, is_seconds
from agentic.errors import PlanError
from agentic.inputs.references import Secret
from agentic.tasks.context import Context
from agentic.tasks.definition import AnyDefinition, task
from agentic.tasks.guards import is_in_once_task

if TYPE_CHECKING:
    from tenacity import RetryCallState

    from agentic.connectors.exchange import Reply

_HEADERS = {"accept": "application/json, */*;q=0.5", "user-agent": "agentic"}
_CREDENTIAL_HEADERS = ("authorization", "proxy-authorization", "cookie", "x-api-key")


def http(
    base_url: str,
    *,
    auth: Auth | Secret | None = None,
    headers: Mapping[str, str] | None = None,
    rate: float | None = None,
    cache: Seconds | None = None,
    retries: int = 3,
    timeout: Seconds = 30,
    max_bytes: int = 8 * 2**20,
    allow_http: bool = False,
) -> Api:
    """An HTTP API. A bare `secret` as `auth` is a bearer token. Times are seconds."""
    given, base_url = checked_base(base_url), base_url.rstrip("/")
    if auth is not None and not isinstance(auth, Auth):
        auth = bearer(auth)
    if auth and not (base_url.lower().startswith("https:") or is_loopback(base_url) or allow_http):
        raise PlanError("http:// would send the secret in clear; use https://, or allow_http=True")
    kept_for, patience = as_seconds(cache), as_seconds(timeout)
    for name, value in {"rate": rate, "cache": kept_for, "timeout": patience or 0}.items():
        if value is not None and not (is_seconds(value) and value > 0):
            raise PlanError(f"{name} must be a number above 0, not {value!r}")
    if not is_count(max_bytes):
        raise PlanError(f"max_bytes must be a whole number, 1 or more, not {max_bytes!r}")
    sent = {**_HEADERS, **_checked_headers(headers or {}), "accept-encoding": "gzip"}
    return Api(base_url, given, auth, sent, rate, kept_for, retries, patience, max_bytes)


def _checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if isinstance(value, Secret) or name.lower() in _CREDENTIAL_HEADERS:
            raise PlanError(f'{name} is a credential; use auth=header("{name}", secret("NAME"))')
        is_text = isinstance(value, str) and HEADER_VALUE.fullmatch(value)
        if not (is_text and HEADER_NAME.fullmatch(name)):
            raise PlanError(f"the header {name!r} must have a plain name and one line of ASCII")
    return {name.lower(): value for name, value in headers.items()}


@dataclass(frozen=True)
class Api:
    """An HTTP API, as `http` gives it.

    Each method takes a path such as `"users/{id}"`, and `@task` options, and gives a task.

    The task's output is the reply's JSON: its text with `text=True`, and `{status, headers, body}`
    with `full=True`. `description=` tells planners and approvers what it does.
    """

    base_url: str
    """The URL that paths are joined to."""
    # What an empty path asks for: with a slash at its end, it is another resource.
    given_url: str
    """Internal: the URL as it was given."""
    auth: Auth | None
    """The credential that each request carries."""
    headers: dict[str, str]
    """Fixed headers that are not secret."""
    rate: float | None
    """The most requests per second."""
    cache: float | None
    """Seconds to keep the replies to `get`."""
    retries: int
    """Further attempts, after a failure that is safe to repeat."""
    timeout: float
    """Seconds for connecting, for each read, and for the body to be complete."""
    max_bytes: int
    """The largest body of a reply."""

    def get(self, path: str = "", **options: Any) -> AnyDefinition:
        """A task that sends GET. It is retried, and may be cached."""
        return self._task("GET", path, **options)

    def post(self, path: str = "", **options: Any) -> AnyDefinition:
        """A `once` task that sends POST."""
        return self._task("POST", path, **options)

    def put(self, path: str = "", **options: Any) -> AnyDefinition:
        """A `once` task that sends PUT."""
        return self._task("PUT", path, **options)

    def patch(self, path: str = "", **options: Any) -> AnyDefinition:
        """A `once` task that sends PATCH."""
        return self._task("PATCH", path, **options)

    def delete(self, path: str = "", **options: Any) -> AnyDefinition:
        """A `once` task that sends DELETE."""
        return self._task("DELETE", path, **options)

    def _task(
        self,
        method: str,
        path: str,
        *,
        text: bool = False,
        full: bool = False,
        description: str = "",
        **options: Any,
    ) -> AnyDefinition:
        if not isinstance(description, str):
            raise PlanError(f"description must be text, not {description!r}")
        has_effect = bool(options.get("once", method != "GET") or options.get("approval"))
        defaults = {
            "once": has_effect,
            "rate": self.rate,
            "retries": self.retries,
            "retry_on": ServiceUnavailable,
            "retry_wait": _wait,
        }
        endpoint = _Endpoint(self, method, PathTemplate(path), text, full, has_effect)
        endpoint.__doc__ = description or f"Send the HTTP request {endpoint.__name__}."
        given: dict[str, Any] = defaults | options
        return task(endpoint, **given)


def _wait(state: RetryCallState) -> float:
    from tenacity import wait_exponential, wait_random

    asked = getattr(state.outcome and state.outcome.exception(), "retry_after", None)
    return max(wait_exponential(0.25, max=60)(state), asked or 0) + wait_random(0, 0.25)(state)


class _Endpoint:
    """An object and not a closure, so that it can be sent to another process."""

    def __init__(
        self, api: Api, method: str, path: PathTemplate, text: bool, full: bool, has_effect: bool
    ) -> None:
        self._api, self._method, self._path = api, method, path
        self._text, self._full, self._has_effect = text, full, has_effect
        self.__name__ = f"{method} /{path.text}"
        # An approval is bound to this name. The base URL may be a credential, as a webhook's is.
        account = api.auth and [api.auth.secret.name, api.auth.user]
        target = strict_json.digest([api.base_url, account, api.headers])[:8]
        self.__qualname__ = f"{self.__name__} at {target}"
        optional: dict[str, Any] = {"query": dict[str, Any] | None, "body": Any, "ctx": Context}
        if method == "GET":
            del optional["body"]
        by_name = Parameter.KEYWORD_ONLY
        self.__signature__ = Signature(
            [Parameter(name, by_name, annotation=str | int) for name in path.fields]
            + [Parameter(name, by_name, default=None, annotation=h) for name, h in optional.items()]
        )

    def __call__(self, **parameters: Any) -> Any:
        self.__signature__.bind(**parameters)
        api, ctx, body = self._api, parameters.get("ctx"), parameters.get("body")
        url = self._path.url(api.given_url, parameters, parameters.get("query"))
        screen = None if ctx is None else ctx._screen
        credential = Credential(api.auth, screen)
        if api.cache is None or ctx is None or ctx.kernel is None:
            return self._output(self._send(url, body, credential, ctx))
        change_key = "http-change-" + strict_json.digest(api.base_url)
        if self._method != "GET" or self._acts(ctx):
            try:
                return self._output(self._send(url, body, credential, ctx))
            finally:
                if self._acts(ctx) or self._method != "POST":
                    Cache(ctx.kernel, api.cache).put({change_key: {"base_url": api.base_url}})
        # The API's last change is part of the key, so nothing from before it is found again.
        kept = Cache(ctx.kernel, api.cache)
        change = kept.get(change_key)
        request = [url, api.headers, self._text, self._full, api.max_bytes, change and change.id]
        key = "http-" + strict_json.digest([*request, credential.fingerprint(url, api.base_url)])
        # A later attempt means that the last output was refused, or has expired.
        if ctx.attempt == 1 and (record := kept.get(key)):
            return record.payload["output"]
        output = self._output(reply := self._send(url, body, credential, ctx))
        if screen is None or screen(output) == output:
            kept.put({key: {"output": output}}, at_most=min(api.cache, reply.fresh_for))
        return output

    def _acts(self, ctx: Context | None) -> bool:
        """`with_options` or a plan document may have made the task `once` since it was defined."""
        return self._has_effect or (ctx is not None and is_in_once_task())

    def _output(self, reply: Reply) -> Any:
        full = {"status": reply.status, "headers": reply.headers, "body": reply.body}
        return full if self._full else reply.body

    def _send(self, url: str, body: Any, credential: Credential, ctx: Context | None) -> Reply:
        from agentic.connectors.exchange import Exchange

        api, headers, content = self._api, dict(self._api.headers), None
        if body is not None:
            content = strict_json.encode(body).encode()
            headers.setdefault("content-type", "application/json")
        if ctx is not None and self._method != "GET":
            headers["idempotency-key"] = ctx.idempotency_key
        if api.rate is not None:
            _pacer(api.base_url, api.rate).wait()
        if ctx is not None and ctx.cancelled:
            raise ServiceUnavailable(f"{self.__name__} was not sent: its attempt was given up")
        return Exchange(
            self._method,
            url,
            headers,
            content,
            credential,
            base_url=api.base_url,
            timeout=api.timeout,
            max_bytes=api.max_bytes,
            as_text=self._text,
            has_effect=self._acts(ctx),
        ).perform()


class _Pacer:
    """A step's own `rate` holds no thread. This spaces the steps and runs that share an API."""

    def __init__(self, rate: float) -> None:
        self._spacing = 1 / rate
        self._opens = 0.0
        self._lock = threading.Lock()

    def wait(self) -> None:
        with self._lock:
            now = time.monotonic()
            turn = max(now, self._opens)
            self._opens = turn + self._spacing
        time.sleep(turn - now)


@cache
def _pacer(base_url: str, rate: float) -> _Pacer:
    return _Pacer(rate)

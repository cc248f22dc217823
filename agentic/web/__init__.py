"""The web inbox, run views, JSON API and metrics, as one ASGI app."""

from agentic.errors import AgenticError

try:
    from agentic.web.access import Tokens, User
    from agentic.web.app import create_app
except ModuleNotFoundError as error:
    raise AgenticError(
        f"the web pages need {error.name}: pip install 'agentic-plans[web]'"
    ) from error

__all__ = ["Tokens", "User", "create_app"]

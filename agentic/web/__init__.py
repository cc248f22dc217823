"""The web inbox, run views, JSON API and metrics, as one ASGI app."""

from agentic.errors import AgenticError
from agentic.extras import needs_extra

try:
    from agentic.web.access import Tokens, User
    from agentic.web.app import create_app
except ModuleNotFoundError as error:
    raise AgenticError(needs_extra("the web inbox", "web")) from error

__all__ = ["Tokens", "User", "create_app"]

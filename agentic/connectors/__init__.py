"""Ready tasks that reach outside a plan: HTTP APIs and files."""

from agentic.connectors.auth import basic, bearer, header
from agentic.connectors.disk import Files, files
from agentic.connectors.endpoints import Api, http
from agentic.connectors.errors import (
    AuthenticationError,
    FileError,
    HttpError,
    PermissionDeniedError,
    ServiceUnavailable,
)

__all__ = [
    "Api",
    "AuthenticationError",
    "FileError",
    "Files",
    "HttpError",
    "PermissionDeniedError",
    "ServiceUnavailable",
    "basic",
    "bearer",
    "files",
    "header",
    "http",
]

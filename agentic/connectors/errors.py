"""What the connectors raise."""

from agentic.errors import AgenticError


class HttpError(AgenticError):
    """A request failed. `status` is None if no reply came."""

    def __init__(
        self, message: str, status: int | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        """The reply's status code, or None if no reply came."""
        self.retry_after = retry_after
        """The seconds that the server asked to wait, if it did."""


class ServiceUnavailable(HttpError):
    """The request changed nothing, and may succeed later."""


class AuthenticationError(HttpError):
    """401. By default a plan hands this to a person."""


class PermissionDeniedError(HttpError):
    """403. By default a plan hands this to a person."""


class FileError(AgenticError):
    """A file is missing, out of bounds, or in the way."""

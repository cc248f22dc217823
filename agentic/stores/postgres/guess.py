"""What a store last saw on the server. A turn may go by it, since its commit checks it."""

from typing import Generic, TypeVar

T = TypeVar("T")


class Guess(Generic[T]):
    """Threads share it without a lock: a wrong guess costs a second try, and nothing else."""

    def __init__(self) -> None:
        self.last: T | None = None
        self._was_right = True

    def get(self) -> T | None:
        """None while others keep changing it, since starting a turn over can cost much."""
        return self.last if self._was_right else None

    def compare(self, found: T) -> None:
        self._was_right = self.last is None or self.last == found

"""Trace ids for episodes that belong together."""

import os
import threading
from dataclasses import dataclass, field
from typing import Any

_counting = threading.Lock()


@dataclass
class Session:
    """Makes trace ids for episodes that belong together."""

    session_id: str = field(default_factory=lambda: os.urandom(6).hex())
    """What its trace ids have in common. Random by default."""
    metadata: dict[str, Any] = field(default_factory=dict)
    """Yours to use. It is not stored."""
    _episodes: int = field(default=0, init=False, repr=False, compare=False)

    def episode_trace_id(self) -> str:
        """The next episode's trace id. Its random end keeps a reused session id from clashing."""
        with _counting:
            self._episodes += 1
            return f"{self.session_id}-ep{self._episodes}-{os.urandom(4).hex()}"

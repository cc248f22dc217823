"""Claims on runs for a store that only one process can see."""

import threading

from agentic.errors import ClaimLost
from agentic.stores.protocol import Claim


def claim_lost() -> ClaimLost:
    return ClaimLost(
        "this driver's claim on the run was released or taken over, so it may write nothing; "
        "resume the run to claim it again"
    )


class LocalClaims:
    def __init__(self) -> None:
        self._holders: dict[str, _LocalClaim] = {}
        self._lock = threading.Lock()

    def take(self, run_id: str) -> Claim | None:
        claim = _LocalClaim(self, run_id)
        with self._lock:
            return claim if self._holders.setdefault(run_id, claim) is claim else None

    def is_held(self, run_id: str) -> bool:
        return run_id in self._holders

    def check(self, claim: Claim) -> None:
        if not isinstance(claim, _LocalClaim) or self._holders.get(claim.run_id) is not claim:
            raise claim_lost()

    def release(self, claim: "_LocalClaim") -> None:
        with self._lock:
            if self._holders.get(claim.run_id) is claim:
                del self._holders[claim.run_id]

    def release_all(self) -> None:
        with self._lock:
            self._holders.clear()


class _LocalClaim:
    def __init__(self, claims: LocalClaims, run_id: str) -> None:
        self._claims = claims
        self.run_id = run_id

    def release(self) -> None:
        self._claims.release(self)

"""SHA-256 of short texts, of which a task has several."""

import hashlib

# OpenSSL looks the algorithm up for each new hash, which takes longer than copying one.
_BLANK = hashlib.sha256()


def sha256(data: bytes) -> bytes:
    hashed = _BLANK.copy()
    hashed.update(data)
    return hashed.digest()

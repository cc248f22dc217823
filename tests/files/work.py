"""Tasks at the top of a module, so that other processes can import them."""

import hashlib

import numpy
import pandas

from agentic import File

# Past one chunk, and no two chunks alike.
DATA = numpy.arange(300_000).tobytes()
SHA = hashlib.sha256(DATA).hexdigest()


def make() -> File:
    return File.of(DATA, name="data.bin")


async def make_later() -> File:
    return make()


def digest(file: File) -> str:
    with file.open() as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def frame() -> pandas.DataFrame:
    return pandas.DataFrame({"n": [1, 2, 3]})


def total(table: pandas.DataFrame) -> int:
    return int(table["n"].sum())


def leak(token: str) -> File:
    return File.of(b"x" * (2**20 - 3) + token.encode())

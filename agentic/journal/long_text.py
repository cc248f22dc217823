"""A long text that is made of earlier ones is joined only when it is read.

Lists share their items. Texts cannot, so each round of a growing one would hold all of it.
"""

from __future__ import annotations

from typing import Any

from agentic.inputs import traits

# A shorter text is joined at once.
_SHORTEST = 8_000


class LongText:
    __slots__ = ("length", "pieces")

    def __init__(self, pieces: list[Piece], length: int) -> None:
        self.pieces = pieces
        self.length = length

    def __reduce__(self) -> tuple[Any, ...]:
        """As plain text: pickle would recurse down the chain."""
        return str, (str(self),)

    def __str__(self) -> str:
        found: list[str] = []
        stack: list[Piece] = [(self, 0, self.length)]
        while stack:
            text, start, stop = stack.pop()
            if isinstance(text, str):
                found.append(text[start:stop])
                continue
            end = text.length
            for part, first, last in reversed(text.pieces):
                begin = end - (last - first)
                if begin < stop and end > start:
                    stack.append((part, first + max(0, start - begin), last - max(0, end - stop)))
                end = begin
        return "".join(found)


# A text, and the range to take of it.
Piece = tuple[str | LongText, int, int]


def of(pieces: list[Piece]) -> str | LongText:
    text = LongText(list(map(_narrowed, pieces)), sum(stop - start for _, start, stop in pieces))
    return str(text) if text.length < _SHORTEST else text


def _narrowed(piece: Piece) -> Piece:
    """From the innermost text that has all of it, or each reading would go down to there."""
    text, start, stop = piece
    while isinstance(text, LongText):
        begin = 0
        for part, first, last in text.pieces:
            if begin <= start and stop <= begin + last - first:
                text, start, stop = part, first + start - begin, first + stop - begin
                break
            begin += last - first
        else:
            break
    return text, start, stop


def is_in(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(is_in, value.values() if isinstance(value, dict) else value))
    return isinstance(value, LongText)


def joined(value: Any) -> Any:
    """The value with plain text for each `LongText` in it."""
    if isinstance(value, dict):
        items = {key: joined(item) for key, item in value.items()}
        return traits.with_unset(items, traits.unset_in(value))
    if isinstance(value, list):
        return [joined(item) for item in value]
    return str(value) if isinstance(value, LongText) else value

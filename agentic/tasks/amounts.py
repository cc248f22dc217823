"""Named amounts, such as money and tokens. They are added as decimals, so 0.1 + 0.2 is 0.3."""

from __future__ import annotations

import decimal
from collections.abc import Mapping
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

from agentic.arguments import is_name
from agentic.errors import InputError, Problem

TOKENS = "tokens"

Amounts = dict[str, Decimal]

_LONGEST_NAME = 50
_LARGEST = 10**18
# Our own, since a program may have lowered the precision of its thread's.
_EXACT = decimal.Context(prec=60, traps=[])


def checked(given: Mapping[Any, Any], what: str) -> Amounts:
    amounts, problems = {}, []
    for name, value in given.items():
        amount = _decimal(value)
        if not is_name(name, _LONGEST_NAME):
            problems.append(
                Problem("", f"a name must be 1 to {_LONGEST_NAME} printable characters")
            )
        elif amount is None or not amount.is_finite() or not 0 <= amount < _LARGEST:
            problems.append(Problem(name, "must be a number, 0 or more and below 10**18"))
        elif name == TOKENS and amount != int(amount):
            problems.append(Problem(name, "must be a whole number"))
        else:
            amounts[name] = amount
    if problems:
        raise InputError(f"{what} is not valid", problems)
    return amounts


def _decimal(value: Any) -> Decimal | None:
    if isinstance(value, Decimal):
        return value
    if isinstance(value, bool) or not isinstance(value, Real):
        return None
    return Decimal(int(value) if isinstance(value, Integral) else repr(float(value)))


def as_limits(budget: Any, what: str = "the budget") -> dict[str, float]:
    if not isinstance(budget, Mapping):
        raise InputError(f'{what} must map names to limits, such as {{"usd": 2}}')
    return as_numbers(checked(budget, what))


def exact(stored: Mapping[str, str | float]) -> Amounts:
    return {name: Decimal(str(value)) for name, value in stored.items()}


def plus(amounts: Amounts, more: Amounts) -> Amounts:
    return amounts | {name: _EXACT.add(amounts.get(name, 0), n) for name, n in more.items()}


def growth(old: Amounts, new: Amounts) -> Amounts:
    """By how much each amount has risen, if it has."""
    return {
        name: _EXACT.subtract(amount, old.get(name, 0))
        for name, amount in new.items()
        if amount > old.get(name, 0)
    }


def as_numbers(amounts: Amounts) -> dict[str, float]:
    return {name: int(n) if n == int(n) else float(n) for name, n in sorted(amounts.items())}


def in_words(spent: Mapping[str, float], limits: Mapping[str, float] | None = None) -> str:
    """As in "1,200 tokens, 0.3 of 2 usd"."""
    used, most = exact(spent), exact(limits or {})
    return ", ".join(
        f"{used.get(name, Decimal()):,f}{f' of {most[name]:,f}' if name in most else ''} {name}"
        for name in sorted(used | most)
    )

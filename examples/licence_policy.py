"""Which licences need no second look. Whatever is in doubt goes to a person."""

import re
from collections.abc import Iterator
from typing import NamedTuple

ALLOWED = {
    name.casefold()
    for name in (
        *("0BSD", "BSD-2-Clause", "BSD-3-Clause", "ISC", "MIT", "MIT-0", "Unlicense", "Zlib"),
        *("Apache-2.0", "Apache-2.0 WITH LLVM-exception", "CC0-1.0", "PSF-2.0", "Python-2.0"),
    )
}
# Classifiers and free text that can mean only one licence.
SPELLINGS = {
    "mit license": "MIT",
    "isc license": "ISC",
    "isc license (iscl)": "ISC",
    "apache 2.0": "Apache-2.0",
    "apache license 2.0": "Apache-2.0",
    "apache license, version 2.0": "Apache-2.0",
    "bsd 2-clause license": "BSD-2-Clause",
    "bsd 3-clause license": "BSD-3-Clause",
    "python software foundation license": "PSF-2.0",
    "the unlicense (unlicense)": "Unlicense",
}
# Classifiers that name a family, which the License field may narrow down.
FAMILIES = {"bsd license": "bsd-", "apache software license": "apache-"}
SAYS_NOTHING = {"", "unknown", "osi approved", "dfsg approved"}
COPYLEFT = {
    "GPL": r"GNU\s+(?:(?:Lesser|Library|Affero)\s+)?General\s+Public\s+License",
    "MPL": r"Mozilla\s+Public\s+License",
    "EPL": r"Eclipse\s+Public\s+License",
}


class Verdict(NamedTuple):
    licence: str
    doubts: list[str]


def judge(expression: str, field: str, classifiers: list[str], texts: dict[str, str]) -> Verdict:
    """The licence that a package declares, and every reason not to take it as allowed."""
    claims = [expression] if expression else _older_claims(field, classifiers)
    licence = "; ".join(map(_shortened, claims))
    # Several classifiers do not say whether they mean AND or OR, so each has to pass.
    doubts = [doubt for claim in claims if (doubt := _doubt_about(claim))]
    if not claims:
        doubts.append("it declares no licence")
    if not texts:
        doubts.append("it ships no licence text")
    return Verdict(licence or "none declared", [*doubts, *_undeclared_copyleft(licence, texts)])


def _older_claims(field: str, classifiers: list[str]) -> list[str]:
    def spelt(text: str) -> str:
        text = " ".join(text.split())
        return SPELLINGS.get(text.casefold(), text)

    def is_narrowed(name: str) -> bool:
        family = FAMILIES.get(name.casefold())
        return family is not None and spelt(field).casefold().startswith(family)

    names = [spelt(classifier.split("::")[-1]) for classifier in classifiers]
    claims = [spelt(field), *(name for name in names if not is_narrowed(name))]
    return [claim for claim in dict.fromkeys(claims) if claim.casefold() not in SAYS_NOTHING]


def _doubt_about(claim: str) -> str | None:
    if claim.casefold() in ("bsd", "apache", *FAMILIES):
        return f"{claim!r} does not say which version"
    try:
        return None if is_allowed(claim) else f"{_shortened(claim)} is not on the allowed list"
    except (ValueError, RecursionError):
        return f"{_shortened(claim)!r} is not a licence that the policy knows"


def _undeclared_copyleft(licence: str, texts: dict[str, str]) -> Iterator[str]:
    """Bundled code can come under other terms than the package's metadata gives."""
    for family, title in COPYLEFT.items():
        for path, text in texts.items():
            if family not in licence and (found := re.search(title, text, re.IGNORECASE)):
                name = " ".join(found[0].split())
                yield f"{path} mentions the {name}, which the metadata does not declare"
                break


def _shortened(text: str) -> str:
    return text if len(text) <= 100 else text[:97] + "..."


def is_allowed(expression: str) -> bool:
    """Evaluate an SPDX expression: WITH binds tightest, then AND, then OR. Raises ValueError."""
    tokens = re.findall(r"[()]|[^\s()]+", expression.casefold())[::-1]

    def take(token: str) -> bool:
        return tokens[-1:] == [token] and bool(tokens.pop())

    def name() -> str:
        if not tokens or tokens[-1] in ("and", "or", "with", "(", ")"):
            raise ValueError(f"a licence is missing in {expression!r}")
        return str(tokens.pop())

    def any_of() -> bool:
        allowed = all_of()
        while take("or"):
            allowed |= all_of()
        return allowed

    def all_of() -> bool:
        allowed = one()
        while take("and"):
            allowed &= one()
        return allowed

    def one() -> bool:
        if not take("("):
            licence = name()
            return (f"{licence} with {name()}" if take("with") else licence) in ALLOWED
        allowed = any_of()
        if not take(")"):
            raise ValueError(f"a bracket is not closed in {expression!r}")
        return allowed

    allowed = any_of()
    if tokens:
        raise ValueError(f"{tokens[-1]!r} is out of place in {expression!r}")
    return allowed

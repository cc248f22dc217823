"""JSON Schema's regular expressions, which are ECMA-262's, written for Python's `re`."""

import re

# Beside a `pattern` from a type hint: `\w` and `\b` know every alphabet, as in pydantic.
UNICODE = "x-unicode"

_SPACES = r"\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_FLAGS = re.compile(r"(?:\(\?([aimsux]+)\))?")
_ESCAPE = r"\\c[A-Za-z]|\\u\{[0-9a-fA-F]{1,6}\}|\\k<\w+>|\\."
_TOKEN = re.compile(rf"{_ESCAPE}|\[\^?\]?(?:\\.|[^\]\\])*\]|\(\?<(?![=!])|[$.]", re.DOTALL)


class Pattern(str):
    """For `re`. Messages show the `source`."""

    source = ""


def translated(source: str, *, unicode: bool = False) -> Pattern:
    leading = _FLAGS.match(source)
    assert leading is not None
    flags = leading[1] or ""
    # Python's `$` also matches before a final line break, and its `.` matches "\r".
    simple = {
        "$": "$" if "m" in flags else r"\Z",
        ".": "." if "s" in flags or unicode else r"[^\n\r\u2028\u2029]",
        "(?<": "(?P<",
        r"\s": f"[{_SPACES}]",
        r"\S": f"[^{_SPACES}]",
    }

    def token(found: re.Match[str]) -> str:
        if found[0].startswith("["):
            return re.sub(_ESCAPE, lambda escape: _escape(escape[0]), found[0])
        return simple.get(found[0]) or _escape(found[0])

    body = _TOKEN.sub(token, source[leading.end() :]) + ("\n" if "x" in flags else "")
    # Scoped, because jsonschema joins the patterns of `patternProperties` into one.
    pattern = Pattern(f"(?{flags}{'' if unicode or 'u' in flags else 'a'}:{body})")
    pattern.source = source
    return pattern


def _escape(text: str) -> str:
    if text == r"\s":
        return _SPACES
    if len(text) == 2:
        return text
    if text[1] == "k":
        return f"(?P={text[3:-1]})"
    return f"\\U{ord(text[2]) % 32 if text[1] == 'c' else int(text[3:-1], 16):08x}"


def source_of(pattern: str) -> str:
    return pattern.source if isinstance(pattern, Pattern) else pattern


def is_regex(source: str) -> bool:
    try:
        # The group around it would pair up the brackets of "a)(b".
        re.compile(pattern := translated(source))
        re.compile(pattern[pattern.index(":") + 1 : -1])
    except (re.error, OverflowError, RecursionError):
        return False
    return True


def searches(pattern: str, text: str) -> bool:
    return bool(re.search(pattern if isinstance(pattern, Pattern) else translated(pattern), text))

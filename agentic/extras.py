"""What to tell a user who lacks an extra."""

import re
import shlex

from agentic.errors import AgenticError

# As in pyproject.toml. The command names these, not our distribution, which is on no index:
# so it works however we were installed, and cannot fetch a stranger's package of our name.
REQUIREMENTS = {
    "arrow": ["pyarrow>=22"],
    "dask": ["distributed>=2025.1"],
    "gym": ["gymnasium>=0.29.1"],
    "mcp": ["mcp>=2.4"],
    "notify": ["apprise>=2.4"],
    "openai": ["openai>=1.45"],
    "openai-agents": ["openai-agents>=0.30", "mcp>=2.4"],
    "otel": ["opentelemetry-sdk>=1.17"],
    "postgres": ["psycopg[binary]>=3.2.1"],
    "pydantic-ai": ["pydantic-ai-slim>=2.85"],
    "web": ["fastapi>=0.110", "jinja2>=3.1.2", "prometheus-client>=0.14.1", "uvicorn>=0.29"],
}


def needs_extra(feature: str, extra: str) -> str:
    return f"{feature} needs the {extra} extra: pip install {shlex.join(REQUIREMENTS[extra])}"


def require_extra(feature: str, extra: str) -> None:
    """For a library whose older releases would import, and then fail in odd ways."""
    from importlib import metadata

    for requirement in REQUIREMENTS[extra]:
        name, _, floor = re.sub(r"\[.*\]", "", requirement).partition(">=")
        try:
            is_met = _release(metadata.version(name)) >= _release(floor)
        except metadata.PackageNotFoundError:
            is_met = False
        if not is_met:
            raise AgenticError(needs_extra(feature, extra))


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]

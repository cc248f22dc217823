"""What to tell a user who lacks an extra."""

import shlex

# As in pyproject.toml. The command names these, not our distribution, which is on no index:
# so it works however we were installed, and cannot fetch a stranger's package of our name.
REQUIREMENTS = {
    "dask": ["distributed>=2026.11"],
    "gym": ["gymnasium>=1.3"],
    "openai": ["openai>=3.0"],
    "otel": ["opentelemetry-sdk>=1.46.1"],
    "postgres": ["psycopg[binary]>=3.3"],
    "web": ["fastapi>=0.170.1", "jinja2>=3.1.6", "prometheus-client>=0.23.1", "uvicorn>=0.35"],
}


def needs_extra(feature: str, extra: str) -> str:
    return f"{feature} needs the {extra} extra: pip install {shlex.join(REQUIREMENTS[extra])}"

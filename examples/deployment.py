"""Deploy once two people approve, let it soak, and roll back if the probe then fails.

    python examples/deployment.py 2.1 [--soak SECONDS]

"Production" is the file .agentic/live-version, and a release is a tiny program that the probe
runs. Release 2.2 has a bug. No process waits for the people or the timer: run the script again, or
leave `agentic worker examples/deployment.py` running.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from agentic import Approval, TaskFailed, flow, task
from agentic.cli import run_interactively

LIVE = Path(".agentic/live-version")
RELEASES = {"2.0": "print('ok')", "2.1": "print('OK'.lower())", "2.2": "print(ok)"}
Version = Literal["2.0", "2.1", "2.2"]


class Change(BaseModel):
    version: Version
    previous: Version


def live_version() -> str:
    return LIVE.read_text() if LIVE.exists() else "2.0"


@task(approval=Approval(count=2, expires=86_400))
def deploy(version: Version) -> Change:
    """Make this version live."""
    change = Change(version=version, previous=live_version())
    LIVE.parent.mkdir(exist_ok=True)
    LIVE.write_text(version)
    return change


@task(retries=2, timeout=30)
def probe(version: Version) -> str:
    answer = subprocess.run([sys.executable, "-c", RELEASES[version]], capture_output=True)
    if answer.stdout.strip() != b"ok":
        raise RuntimeError(f"{version} is unhealthy: {answer.stderr.decode()[-200:]}")
    return f"{version} is healthy"


@task(retries=3, on_failure="ask")
def roll_back(version: Version, previous: Version) -> str:
    if live_version() == version:  # else this is a repeat, or a later deployment took over
        LIVE.write_text(previous)
    return live_version()


@flow(goal="Ship a release safely")
def deployment(version: Version, soak_seconds: Annotated[float, Field(ge=0)] = 600) -> str:
    change = deploy(version)  # an approver may have changed the version
    flow.sleep(soak_seconds)
    try:
        return probe(change.version)
    except TaskFailed:
        roll_back(change.version, change.previous)
        raise


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Deploy a release.")
    parser.add_argument("version", nargs="?", default="2.1", choices=RELEASES)
    parser.add_argument("--soak", dest="soak_seconds", type=float, default=5)
    inputs = vars(parser.parse_args())
    result = run_interactively(deployment, inputs, run_id=f"deploy-{inputs['version']}")
    print(f"\n{live_version()} is live.")
    sys.exit(result.status in ("failed", "rejected"))

"""Runs a benchmark in `.venv-peers`, which holds this checkout and the libraries of peers.txt."""

import json
import os
import subprocess
import sys
import venv
from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import wraps
from importlib import import_module
from pathlib import Path

from benchmarks.harness import ROOT, Figure, scratch_file

PEERS = ROOT / "benchmarks/peers.txt"
ENVIRONMENT = ROOT / ".venv-peers"

_NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "OTEL_SDK_DISABLED": "true",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}
_PEER_SETTINGS = ("BURR_", "DBOS_", "LANGCHAIN_", "LANGGRAPH_", "LANGSMITH_", "PREFECT_")

Measure = Callable[[int], Iterable[Figure]]


def peer_python() -> Path:
    """The environment's interpreter. It is made, or brought up to date, when the lists change."""
    python = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    stamp = ENVIRONMENT / "installed"
    wanted = PEERS.read_bytes() + (ROOT / "pyproject.toml").read_bytes()
    if not python.exists():
        venv.create(ENVIRONMENT, with_pip=True, clear=True)
    if not stamp.exists() or stamp.read_bytes() != wanted:
        install = ["-m", "pip", "install", "--quiet", "-r", PEERS, "--editable", ROOT]
        subprocess.run([python, *install], check=True)
        stamp.write_bytes(wanted)
    return python


def peer_variables() -> dict[str, str]:
    """Telemetry is off, and no setting of the user's can point a peer at a real service."""
    kept = {name: text for name, text in os.environ.items() if not name.startswith(_PEER_SETTINGS)}
    # With no cached bytecode, a checkout would be compiled again at every start.
    kept.pop("PYTHONDONTWRITEBYTECODE", None)
    return kept | _NO_TELEMETRY | {"PYTHONPATH": str(ROOT)}


def with_peers(measure: Measure) -> Measure:
    """Decorate a benchmark's `measure`, and import the peers inside it."""

    @wraps(measure)
    def measure_there(rounds: int) -> list[Figure]:
        with scratch_file() as report:
            command = [peer_python(), "-m", __name__, measure.__module__, str(rounds), report]
            if status := subprocess.run(command, cwd=ROOT, env=peer_variables()).returncode:
                raise SystemExit(status)
            return [Figure(**figure) for figure in json.loads(report.read_text())]

    return measure_there


if __name__ == "__main__":
    module, rounds, report = sys.argv[1:]
    figures = import_module(module).measure.__wrapped__(int(rounds))
    Path(report).write_text(json.dumps([asdict(figure) for figure in figures]))

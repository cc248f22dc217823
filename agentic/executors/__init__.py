"""Where a task's function runs: on threads by default, or on one of these."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentic.executors.dask import DaskExecutor
    from agentic.executors.processes import ProcessExecutor
    from agentic.executors.remote import NotStarted

__all__ = ["DaskExecutor", "NotStarted", "ProcessExecutor"]
_MODULE_OF = {"DaskExecutor": "dask", "NotStarted": "remote", "ProcessExecutor": "processes"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'agentic.executors' has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)

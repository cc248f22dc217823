"""Task plans that are observable, durable and steerable by people, with no server to run."""

import lazy_loader

# Each name in __init__.pyi loads its module on first use, which keeps `import agentic` quick.
__getattr__, _, _names = lazy_loader.attach_stub(__name__, __file__)
_PACKAGES = {"blackboard", "connectors", "cycle", "executors", "stores", "testing", "workers"}
__all__ = [name for name in _names if name not in _PACKAGES]
__dir__ = __all__.copy

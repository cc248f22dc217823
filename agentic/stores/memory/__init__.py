"""A store that lasts as long as its process: for tests, and for work not worth keeping."""

from agentic.stores.memory.store import MemoryStore as MemoryStore

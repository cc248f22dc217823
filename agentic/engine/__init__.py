"""The engine that drives a run."""

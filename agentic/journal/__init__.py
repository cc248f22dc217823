"""A run's changes as blackboard records, and its state read back from them."""

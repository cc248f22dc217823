"""Working on stored runs: reading, queueing, copying and pruning them."""

"""Where a task's function runs."""

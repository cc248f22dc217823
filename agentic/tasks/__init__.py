"""What a task is: its definition, its status and what it is told."""

"""Makes the agents and tools of other libraries durable. Each needs the extra of its name."""

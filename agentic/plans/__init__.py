"""Plans, their steps and the graph between them."""

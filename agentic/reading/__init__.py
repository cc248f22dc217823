"""Bounded readings of a stored run, for pages and the terminal."""

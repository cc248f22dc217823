"""Schedules in a store: their state, firing them, and what people do with them."""

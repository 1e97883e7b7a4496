"""A hub's part of a result. Start at `section`."""

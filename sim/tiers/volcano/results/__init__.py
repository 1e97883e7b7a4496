"""Volcano's part of a result. Start at `section`."""

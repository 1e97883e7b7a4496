"""Checking a real scheduler's recorded bindings against the simulator's."""

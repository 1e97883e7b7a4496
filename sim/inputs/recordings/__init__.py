"""Recordings of a live cluster: their lines, each pod's life, and what a run replays of them."""

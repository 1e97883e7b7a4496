"""Listing and watching a live cluster. Nothing here writes to it."""

"""Racks, blocks and other levels of a network, whichever tier places pods in them.

`tier` notes which domains there are, and `results` measures jobs and free room against them.
"""

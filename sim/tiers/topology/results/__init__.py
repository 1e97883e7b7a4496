"""The part of a result about the levels of a network.

`records` keeps the domains, and `metrics` measures them for `section`, `frames` and `plots`.
"""

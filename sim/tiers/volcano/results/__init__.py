"""Volcano's part of a result.

Read `section` first. It uses `findings`, `frames` and `plots`, and the names in `records`.
"""

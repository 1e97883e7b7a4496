"""The part of a result about the nodes that were paid for, and about evictions.

Read `section` first. It uses `metrics`, `frames` and `plots`, which read the tables in `records`.
"""

"""DRA's part of a result.

Read `section` first. It uses `frames` and `plots`, and all three use the names in `records`.
"""

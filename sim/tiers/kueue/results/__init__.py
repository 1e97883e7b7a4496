"""Kueue's part of a result. Start at `section`.

`records` is what the ledger keeps. `metrics` makes the summary from it and `frames` the
DataFrames. `findings` and `plots` present the summary.
"""

"""A hub's part of a result.

Start at `section.py`, which ties the rest together: `metrics.py` for the summary, `frames.py` for
the DataFrames, and `findings.py` and `plots.py` for the reports.
"""

"""Reads tables of pods, and replays them as the rows of a run.

A table passes through these modules in turn:

- `sheets` (or `swf`) reads a file or a DataFrame as columns of text.
- `mapping` decides what each column means.
- `cells` and `timestamps` parse the text as quantities, durations and dates.
- `pod_table` (or `alibaba`) makes pod rows of the columns.
- `trace` holds the result, and makes each run's rows with the help of `resampling`.
"""

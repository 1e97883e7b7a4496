"""Reads tables of pods and of nodes, and replays the former as the rows of a run.

A table passes through these modules in turn:

- `sheets` (or `workbooks`, or `swf`) reads a file or a DataFrame as columns of text.
- `kinds` recognises a table that holds no pods, such as one that `node_table` reads.
- `sacct` turns Slurm's accounting into a pod table, and `row_filter` drops the unwanted rows.
- `mapping` decides what each column means, and `headers` guesses it from a header's words.
- `cells`, `units` and `timestamps` parse the text as quantities, durations and dates.
- `pod_table` (or `alibaba`) makes pod rows of the columns.
- `trace` holds the result, and makes each run's rows with the help of `resampling`.
"""

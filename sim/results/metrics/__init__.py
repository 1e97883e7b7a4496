"""Works out every number of a result. Read in this order:

1. `gather` copies the facts from the ledger. Skew is measured while gathering, by
   `spread_rules`, `skew` and `cluster_skew`.
2. `steps` has the step functions of time on which most metrics are built.
3. `latency`, `utilization`, `packing`, `replicas/`, `preemptions` and `gauges` each work out
   one family of metrics, as the data of `plain`. `summary` puts them together.
4. `paths` finds one number of a summary. `requirements` judges it, and
   `cases` does so for several runs at once.
5. `frames` and `columns` make the DataFrames. Only these two import pandas.
"""

"""What Kueue knows during a run.

Read `quota` for the arithmetic of cohorts, `state` for workloads and ClusterQueues, and `cache`,
which builds them from the store. `gauges` records their usage in the ledger.
"""

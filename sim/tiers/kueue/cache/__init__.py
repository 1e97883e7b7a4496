"""What Kueue knows during a run.

Read `quota` for the arithmetic of cohorts, `needs` for what a workload asks of each flavor, `state`
for workloads and ClusterQueues, and `cache`, which builds them from the store. `totals` adds up a
workload's requests by resource group, and `gauges` records the queues' usage in the ledger.
"""

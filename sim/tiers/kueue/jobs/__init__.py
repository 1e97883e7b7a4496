"""The link between jobs and their Workloads.

`intake` decides which jobs are queued. `workload_pods` creates and evicts their pods, and
`pod_integration` queues the pods that have no job. `readiness` evicts a workload that runs out of
time, and `eviction_loops` stops one from being evicted for ever. `order` gives each its place in
the queue.
"""

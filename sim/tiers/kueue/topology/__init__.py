"""Topology-aware scheduling: whether a job's pods have room on nodes, and where.

Read `domains`, the tree of one flavor's nodes, and then `demand`, which counts how many pods of a
set each domain could take. `placement` chooses among the domains. `room` keeps account of what is
taken, and `plan` places all the pod sets of one workload. `replacement` moves the places of a node
that has failed. They follow `pkg/cache/scheduler/tas_flavor_snapshot.go` in Kueue.
"""

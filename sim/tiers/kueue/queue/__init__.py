"""The workloads that wait in one ClusterQueue.

Read `pending`, which keeps them in order. It finds the first that might start through
`equivalence`, which groups alike workloads.
"""

"""The workloads that wait in one ClusterQueue.

Read `equivalence`, which groups alike workloads, then `pending`, which chooses the head. The
classes that failed to start are kept in `inadmissible`.
"""

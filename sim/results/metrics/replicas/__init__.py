"""How many of its replicas each workload had ready. Read in this order:

1. `availability` measures their share over time.
2. `shortfalls` finds the workloads that end without some, and the cause.
"""

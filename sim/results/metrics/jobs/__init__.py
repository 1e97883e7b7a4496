"""What jobs waited and wasted, whichever tiers ran them. Read in this order:

1. `gather` finds each pod's job in the ledger, and the periods in which pods did no useful work.
2. `histories` works out what became of each job.
3. `groups` splits jobs and pods by queue, namespace, priority or size.
4. `summary` and `frame` present that as plain data and as a DataFrame.
"""

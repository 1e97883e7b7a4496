"""The actions that a session runs, with a module for each, as in `scheduler/actions/`.

Their usual order is `enqueue`, `allocate`, `backfill`, `preempt` and `reclaim`. The last two share
the functions of `evicting`. `allocate` places pods through `pod_loop`, and a group with a network
topology through `hypernode_search`.
"""

"""The actions that a session runs, with a module for each, as in `scheduler/actions/`.

Their usual order is `enqueue`, `allocate`, `backfill`, `preempt` and `reclaim`. The last two share
the functions of `evicting`.
"""

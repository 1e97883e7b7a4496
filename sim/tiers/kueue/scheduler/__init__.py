"""Kueue's scheduler, which decides which workloads get quota.

Start at `scheduler`, the loop. For the head of each queue, `flavors` makes an assignment and asks
`preemption` for victims. Then `cycle` decides which of the heads go ahead. Most cycles change
nothing but which workloads are heads: `lookahead` counts those without running them, with the
help of `bounds`. `shortages` says what a workload that still waits is short of.
"""

"""Kueue's scheduler, which decides which workloads get quota.

Start at `scheduler`, the loop. For the head of each queue it asks `flavors`, which asks
`preemption` for victims. Then `cycle` decides which of the heads go ahead.
"""

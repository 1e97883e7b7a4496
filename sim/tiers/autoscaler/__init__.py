"""Cluster Autoscaler, which adds nodes to groups for unschedulable pods, and removes idle ones.

Read `kinds` and `flags` first, then `groups`. `autoscaler` is the loop. It calls `scale_up`, which
uses `estimator`, `expanders` and `balancing`, and then `scale_down`, which uses `planner`,
`utilization` and `blockers`. `explain` words their reasons.
"""

"""This package decides which pod is tried next, and when a pod that failed is tried again.

The scheduler talks to `scheduling_queue`, which leaves the pods that have failed to `failed_pods`.
A retry that is sure to fail takes its time and moves its pod, but no plugin runs for it:

- `equivalence` keeps what real attempts have shown, and `hint_index` says what an event wakes.
- The kernels of `retries` carry out a stretch of such retries, and ask `feasibility` about each.
- `columns` lays out the kernels' tables, and `pod_heap` keeps their pods in order.
"""

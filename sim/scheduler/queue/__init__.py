"""This package decides which pod is tried next, and when a pod that failed is tried again.

The scheduler talks to `scheduling_queue`. Failed pods wait in an `equivalence_class`.
`unschedulable` finds the classes that fit a freed node, and `hint_index` those that another
event could help.
"""

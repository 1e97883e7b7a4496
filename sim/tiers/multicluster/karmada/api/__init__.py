"""Karmada's kinds, and the checks that its webhook makes on them.

Read `cluster_kind.py`, then `policy.py` with its `placement.py`, and then `operator.py`.
"""

"""Karmada's scheduler.

`scheduler.py` takes bindings from `queue.py`, and makes an attempt at each with `attempt.py`. An
attempt filters and scores with `framework.py` and `plugins.py`, chooses clusters with `spread.py`,
and divides the replicas with `division.py`. If it fails, `preemption.py` looks for victims.
"""

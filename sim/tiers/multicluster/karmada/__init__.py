"""Karmada, which decides how many replicas of a workload each member cluster gets.

`tier.py` connects it to a simulation. Read `api/` for the kinds, then `detector.py`, which pairs a
workload with a policy, and `binding.py`, which holds the pair. `scheduler/` places bindings. It
reads the clusters in `cache/`, and asks `estimator/` how many replicas fit, which is called room.
`interface.py` has the extension points, and `explain.py` says why a binding is where it is.
"""

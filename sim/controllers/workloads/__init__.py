"""The controllers that turn workload objects into pods.

Read `owners` first, for the index of pods and the work queue, then `controller` for the base class,
and then `dispatch`, which gives each object its controller. `slow_start` orders the creation of
pods. There is a module for each kind, of which `replica_set` is the simplest. `frameworks` stands
in for the operators of other kinds of job, and runs them through `pod_sets` and `serving`.
"""

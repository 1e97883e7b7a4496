"""Volcano: a second scheduler, which decides for whole groups of pods in periodic sessions.

`kinds` and `config` have the input, from which `jobs` makes PodGroups and pods. `cache` sorts the
pods into the groups and queues of `groups`. `scheduler` opens a `session`, in which the `actions`
try out steps in a `statement`. They ask `policies` about groups and queues, and `placement` about
nodes, and both combine the answers of the `plugins`. `tier` presents the whole to the simulation.
`backlog` and `holdings` let a session pass over the groups that are sure to fail.

The upstream files that modules name are under Volcano's `pkg/`.
"""

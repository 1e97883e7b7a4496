"""Kueue, which keeps jobs waiting until their queue has quota for them.

Start at `manager`, which takes a workload through its life. It is built from these parts, each of
which uses only those before it:

- `api/`: Kueue's kinds and configuration.
- `topology/`: the room on nodes, and the places that a job's pods get there.
- `queue/`: the order of the workloads that wait in one ClusterQueue.
- `cache/`: the trees of quota, and the state of ClusterQueues and workloads.
- `jobs/`: which jobs are managed, and what happens to their pods.
- `scheduler/`: flavors, preemption and the scheduling cycle.
- `dumps` and `preview`: jobs that were already running, and jobs that are only asked about.

`explain` says why a workload waits, `tier` connects all this to a simulation, and `results/` is
Kueue's part of a result.
"""

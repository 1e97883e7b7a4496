"""The questions that are asked of the simulator, beyond a single run.

Each has a folder, in which `study.py` is the place to start:

- `inspect` tells what the input holds, without running it.
- `compare` runs variants on the same seeds, and tests their differences.
- `plan` searches for the cheapest pool sizes that meet some requirements.
- `fit` adds workloads to a cluster until one is refused.
- `upgrade` replaces a pool's nodes, and tells whether that finishes.
- `audit` checks a real scheduler's recorded decisions against the simulator's.

`sweep` makes the many runs of `compare` and `plan`, and `saved` opens what was saved.
"""

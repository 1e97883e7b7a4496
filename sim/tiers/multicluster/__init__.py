"""Many clusters in one run, with a hub that chooses the members for each workload.

Read `hub/` first. It delivers workloads to members, whoever chose them. `fleet/` and `karmada/` are
the two tiers that choose, and neither imports the other. `results/` measures what happened.
"""

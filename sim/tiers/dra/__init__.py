"""Dynamic Resource Allocation (DRA): pods claim devices, and the scheduler allocates them.

`slices` and `requests` have the kinds, and `cel` runs their selectors. `devices` and `inventory`
hold what each node can reach, in which `allocator` searches. `claims` follows a claim through its
life, and `plugin` ties all that to a scheduler. `quotas` limits claims, and `reasons` explains a
refusal. `hardware` measures use, which `view` shows to plugins and `gauges` writes to the ledger.
`results` reads it from there, and `tier` presents the whole to the simulation.
"""

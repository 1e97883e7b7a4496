"""This package is DefaultPreemption, which evicts pods of lower priority to make room.

`default_preemption` is the plugin. `victims` is the general search, and `fused_victims` a
quicker one for the commonest case. They follow
`pkg/scheduler/framework/plugins/defaultpreemption/` and
`pkg/scheduler/framework/preemption/preemption.go`.
"""

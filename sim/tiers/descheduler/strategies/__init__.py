"""The strategies, which choose the pods to evict. Each is a function of a pass and its arguments.

Their rules are those of the descheduler's `pkg/framework/plugins`, as of v0.36.
"""

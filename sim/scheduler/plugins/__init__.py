"""This package has kube-scheduler's built-in plugins, mostly one to a module.

`simple` and `taint_toleration` are the easiest to start with. `resources/`, `volumes/` and
`preemption/` group the plugins that share code. `normalizing`, `default_spreading` and
`existing_pod_terms` serve other plugins.
"""

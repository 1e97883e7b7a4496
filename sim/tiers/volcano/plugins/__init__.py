"""Volcano's plugins, with a module for each, as in `scheduler/plugins/`.

Read `policy` first. It has the base class of the plugins that judge groups and queues: `priority`,
`gang`, `conformance`, `overcommit`, `drf`, `proportion` and `capacity`. The last two build on
`shares` and `queue_tree`, and `capacity` also on `device_caps`. The others judge nodes, through the
interface of kube-scheduler's plugins: `predicates`, `nodeorder`, `binpack` and `network_topology`.
"""

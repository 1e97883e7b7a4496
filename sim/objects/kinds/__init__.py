"""The built-in kinds, other than pods and storage. A tier keeps its kinds in its own folder.

Read `node`, then `node_columns` (selectors and taints for many nodes at once), `policy`,
`workloads`, `operators` (what each operator makes of its kinds) and `frameworks` (operators' jobs).
"""

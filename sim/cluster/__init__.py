"""This package holds one cluster's nodes and placed pods as arrays, for schedulers to read.

Start with `state`, where each node is a row and each resource a column. `view` is what plugins
see of it, and `what_if` changes that view without changing the cluster. `order` is the order in
which nodes are searched. The other modules each keep one more index up to date: `topology`,
`gpus`, `nominations`, `pods_by_priority` and `search_order_columns`.
"""

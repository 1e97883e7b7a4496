"""The pods of tables and generators, which have no workload object to make them.

`arrivals` creates each row's pods when its time comes, with shapes from `row_shapes`.
"""

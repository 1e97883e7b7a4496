"""The instance types that a cloud sells, and their prices.

Read `kinds` first, and then `catalog`, which puts types and price lists together. `aws` has the
rules by which an EC2 instance type gets its labels and its allocatable resources.
"""

"""Cordons, drains and failures of nodes, and the budgets that limit evictions.

Read `disruptions` first, which carries out a scenario's events. It uses `node_lifecycle` for
cordons and failures, and `drain` for drains. A drain calls `eviction`, which consults `budgets`.
"""

"""Kueue's objects as typed values.

Read `kinds`, then the two ways to configure Kueue, `config` and `operator`. `pending_reasons` has
the codes for why a workload waits.
"""

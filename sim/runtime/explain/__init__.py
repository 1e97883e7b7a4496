"""Explaining one pod.

`subjects` finds the pod, `asking` collects the answers, `history` adds what the ledger tells,
and `explanation` is what the user gets. `in_run` does all that for a whole run.
"""

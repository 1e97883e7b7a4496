"""Turns the series that a Prometheus holds about a cluster into a recording.

`importing` has the steps in order. `client` makes the requests, `checkpoint` keeps their answers,
and `queries` asks in pieces. `scrapes` finds the period that has data. `nodes`, `pods`,
`workloads` and `usage` read the series, with `names` to undo their spelling. `dump` has what the
series lack, and `manifests` and `owners` make the objects that are written.
"""

"""What every part of a simulation shares.

Read `clock`, then `api/` for the store of objects, then `ledger` for the record of a run.
`timeline` and `rows` are the form in which input arrives.
"""

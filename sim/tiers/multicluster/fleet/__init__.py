"""Fleet, which picks the member clusters that get a full copy of what a placement selects.

`tier.py` connects it to a simulation. Read `api/` for the kinds, `members/` for what the hub knows
of each cluster, `interface.py` for the extension points, and then `scheduler/`. `capacity.py` and
`recommender.py` answer questions about VM capacity. `explain.py` and `warnings.py` say why a
placement came out as it did.
"""

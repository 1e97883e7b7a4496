"""The hub: what it knows of its member clusters, and how its objects reach them.

`routing.py` sorts manifests by cluster, and `arrivals.py` turns a table's rows into Jobs. `hub.py`
holds the objects (`objects.py`) and the members (`member.py`). A tier writes its decisions to
`placement.py`, and `delivery.py` carries them out, with `replicas.py` keeping the ledger's rows.
`split_gang.py` holds together a gang that is divided among members.
`kinds.py`, `columns.py` and `guard.py` are shared by Fleet and Karmada, and `explain.py` gives the
hub's part of an explanation.
"""

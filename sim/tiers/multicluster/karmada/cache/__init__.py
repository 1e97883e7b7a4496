"""What Karmada's scheduler knows of the member clusters.

`cache.py` holds their resources, and `columns.py` their labels, taints and fields. `freed_room.py`
adds the room that preemption would free.
"""

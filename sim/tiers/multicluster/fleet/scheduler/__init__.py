"""Fleet's scheduler.

Read from the outside in. `scheduler.py` decides when a placement is scheduled, and `selection.py`
finds its objects. `cycle.py` changes its bindings, by having `framework.py` run the `plugins/`.
"""

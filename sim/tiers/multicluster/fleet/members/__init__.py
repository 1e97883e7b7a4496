"""What Fleet's hub knows of its member clusters.

`agent.py` makes a member's reports, and `eligibility.py` judges its health. `cache.py` keeps both
up to date, and hands the scheduler a snapshot, which `columns.py` defines.
"""

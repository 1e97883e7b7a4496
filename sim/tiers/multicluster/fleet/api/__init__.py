"""Fleet's kinds, and the checks that its API server and webhook make on them.

Read `kinds.py` for members, `properties.py` for the quantities that they report, and then
`policy.py` and `placements.py`.
"""

"""Reads recordings of a live cluster, and turns them into the input of a run.

Read `lines` (the file, as changes to objects), then `pod_history` (when each pod arrived, was
bound and ended), then `replay` (what a run makes of both).
"""

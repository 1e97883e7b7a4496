"""Reads recordings of a live cluster, and turns them into the input of a run.

Read `lines` (the file, as changes to objects), then `pod_history` (when each pod arrived, was
bound and ended), then `replay` (what a run makes of both). `usage` has the real use that an
import adds, `observing` what results set a replay beside, and `simkube` reads SimKube's traces.
"""

"""Combines all that was read, and builds the timeline of a run from it.

Start with `loaded_inputs`, the value that `combining` adds each input and variant to. `builder`
turns it into a timeline. It uses `pools` and `resizing` for the nodes, and `events` and
`recorded_changes` for the events. `fingerprint` hashes the inputs for caches.
"""

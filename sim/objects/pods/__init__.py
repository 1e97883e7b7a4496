"""The way from a pod's manifest to the record that a run works with.

`templates` reads a manifest into a `podspec.PodTemplate`. Admission turns that into a
`shape.Shape`, with the totals from `requests`. A `pod.Pod` points at its shape. The rest are
helpers: `label_index` matches pods with selectors, `revision` hashes templates for rollouts, and
`annotations` checks the simulator's own annotations. `status` reads a dumped pod's status.
`additions` holds what a dump shows that admission adds to a pod.
"""

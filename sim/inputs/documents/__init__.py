"""Works on Kubernetes objects while they are still plain data, each in a `Document`.

Start with `unwrapping`, which finds the objects in parsed values, and `manifests`, which reads
their names. `patches` selects and changes them, and `applying` puts a manifest over one. `dumps`
takes objects and nodes out of a cluster, `evidence` learns what admission adds to its pods, and
`scaling` applies `load`. `pod_templates` finds the pod in a manifest, and `devices`
writes DRA objects.
`run_times` learns how long Jobs run from those of a dump that are over.
"""

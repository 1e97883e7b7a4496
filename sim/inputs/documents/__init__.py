"""Works on Kubernetes objects while they are still plain data, each in a `Document`.

Start with `unwrapping`, which finds the objects in parsed values, and `manifests`, which reads
their names. `patches` selects and changes them. `dumps` takes objects and nodes out of a
cluster, and `scaling` applies `load`. `pod_templates` finds the pod in a manifest, and `devices`
writes DRA objects.
"""

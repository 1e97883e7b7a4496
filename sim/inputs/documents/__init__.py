"""Works on Kubernetes objects while they are still plain data, each in a `Document`.

Start with `manifests`, which finds the objects in parsed values and names them, and `patches`,
which selects and changes them. `dumps` takes objects and nodes out of a cluster, and `scaling`
applies `load`. `pod_templates` finds the pod in a manifest, and `devices` writes DRA objects.
"""

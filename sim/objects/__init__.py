"""Kubernetes objects as typed, immutable values. Nothing here knows about a run.

Read in this order:

- `decoding` and `errors`: how a raw document becomes a typed value, or an error.
- `values/`: quantities, durations, selectors, taints and the other values of fields.
- `meta`: what every object has, and the base class of the kinds.
- `storage/`: volumes and claims.
- `pods/`: from a pod's manifest to the Shape that scheduling reads.
- `kinds/`: nodes, workloads, operators' jobs and policies.
- `catalog/`: the instance types that a cloud sells, and their prices.
- `admission`: what the API server adds to a new pod. `extended_resources` is one plugin of it.
- `validation/`: errors and warnings about fields that are misspelt or not modelled.
- `settings` and `names`: a run's settings, and the rules for names and labels.
"""

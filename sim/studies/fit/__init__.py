"""`fit` tells whether some workloads fit into a cluster, and how many more copies would.

Start with `study`. `cluster` freezes the cluster, `workloads` prepares the user's manifests to be
added to it, `replacing` rolls out those that are there already, `copies` makes their pods, and
`page` puts the answer into words.
"""

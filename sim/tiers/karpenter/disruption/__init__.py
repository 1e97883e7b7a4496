"""How Karpenter removes nodes.

Read `controller` first. It takes `candidates`, has `consolidation` look for a saving among them,
and gives the nodes to `termination`. `bounds` spares `consolidation` most of its plans.
"""

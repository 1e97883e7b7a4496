"""Karpenter, which launches nodes for the pods that wait and removes those that cost too much.

Read `kinds` first, and then `planning/`, which packs pods onto nodes and changes nothing. `cloud`
launches what a plan asks for, `provisioner` does so for the pods that wait, and `disruption/`
removes nodes. `tier` puts them together, and `explain` has their reasons.
"""

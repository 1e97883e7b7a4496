"""How Karpenter packs pods onto the nodes that exist and onto new ones.

Read `plan` first. It places `needs` on `hosts` or on claims from `pools`, within the rules of
`topology`. `requirements`, `bitsets` and `instance_types` are what those are matched with.
"""

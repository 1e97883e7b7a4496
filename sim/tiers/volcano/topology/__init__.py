"""Network topology: the HyperNodes that nodes stand in, and the groups that ask to stay in one.

`kinds` has the input, and `tree` arranges the nodes by it. The plugin is in
`../plugins/network_topology`, and the search for a HyperNode in `../actions/hypernode_search`.
"""

"""The estimators, which say how many more replicas fit in each cluster.

`general.py` reads a cluster's summary, and `node_by_node.py` reads its nodes.
"""

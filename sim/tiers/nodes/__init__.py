"""What all node autoscalers share, and the results about nodes that come and go.

Read `provider` first: it starts and removes nodes, which `templates` describe. `unschedulable` has
the pods that may need a node, and `snapshot` tries them on a copy of the cluster. `drain` empties a
node, `holds` says which pools must be left alone, and `loop` times an autoscaler's work.
"""

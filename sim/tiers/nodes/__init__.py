"""What all node autoscalers share, and the results about nodes that come and go.

Read `provider` first: it starts and removes nodes, which `templates` describe. `unschedulable` has
the pods that may need a node, `drain` empties one, and `loop` times an autoscaler's work.
"""

"""Gang scheduling as in Kubernetes 1.37, for the pods that name a PodGroup.

`members` knows each group's pods, and `waiting` when a group gets an attempt. `attempt` places a
group's pods on trial, `preemption` finds its victims, and `scheduling` acts on what they find.
"""

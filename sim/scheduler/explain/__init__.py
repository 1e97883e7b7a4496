"""What the scheduler can say about a pod.

`findings` collects it, `obstacles` words each filter's refusal with the pod's own values, and
`remedies` picks the smallest changes that would place the pod.
"""

"""The HorizontalPodAutoscaler and KEDA's ScaledObject, which scale workloads by their traffic.

`kinds` has the objects, and `goals` reduces both to one description. `metrics` proposes replicas,
`behavior` damps the proposals, and `keda` moves to and from zero. `scaler` joins these for one
workload, and `tier` puts the scalers on the clock.
"""

apiVersion: v1
kind: Node
metadata: {name: old-a, labels: {tier: old, topology.kubernetes.io/zone: a}}
status: {allocatable: {cpu: 8, memory: 32Gi, pods: 110}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api, namespace: shop}
spec:
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 250m}}}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: nightly}
spec:
  template:
    spec: {containers: [{name: main}]}

apiVersion: batch/v1
kind: Job
metadata: {name: train, namespace: ml, annotations: {schedsim.io/run-time: 1h}}
spec:
  template:
    spec: {containers: [{name: main, resources: {requests: {cpu: 1, memory: 1Gi}}}]}

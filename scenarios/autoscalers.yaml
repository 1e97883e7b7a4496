apiVersion: schedsim.io/v1
kind: Scenario
description: A day of a shop's traffic and builds, on fixed nodes, with Cluster Autoscaler and with Karpenter.
pools:
  general: {nodes: 18, zones: [a, b, c], allocatable: {cpu: 7900m, memory: 30208Mi}, price: 0.384/h}
workloads:
  web: {replicas: 36, requests: {cpu: 1, memory: 2Gi}, spread: zone}
  cache: {replicas: 6, requests: {cpu: 1, memory: 12Gi}, spread: zone}
  build:
    arrivals: {rate: 20/h, daily: {peak: 14h, amplitude: 0.9}}
    runTime: {median: 12m, p99: 1h}
    requests: {cpu: [2, 4], memory: 6Gi}
traffic: daily
warmUp: 2h
until: 26h
variants:
  fixed: {}
  autoscaler: {pools: {general: {autoscale: {min: 3, max: 30}}}}
  karpenter: {pools: {general: {nodes: 0}}, files: [node-pool.yaml, instance-types.csv]}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  minReplicas: 6
  maxReplicas: 90
  metrics:
  - type: Resource
    resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}

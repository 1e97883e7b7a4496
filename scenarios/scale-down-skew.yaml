apiVersion: schedsim.io/v1
kind: Scenario
description: Scaling from 10 replicas to 3 can empty a zone despite a zone spread. Try several seeds.
# A ReplicaSet chooses the pods to delete by node, and never reads spread constraints.
pools:
  general: {nodes: 12, zones: [a, b, c], allocatable: {cpu: 8, memory: 32Gi}}
workloads:
  web:
    replicas: 10
    requests: {cpu: 100m, memory: 128Mi}
    spread: {by: zone, maxSkew: 1}
events:
- {at: 5m, scale: {deployment/web: 3}}
until: 15m

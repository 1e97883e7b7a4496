apiVersion: schedsim.io/v1
kind: Scenario
description: "Spreading against bin packing, for large jobs among small ones: use `schedsim compare`."
pools:
  general: {nodes: 10, allocatable: {cpu: 16, memory: 64Gi}}
workloads:
  small: {arrivals: 90/h, runTime: {median: 15m, p99: 1h}, requests: {cpu: 2, memory: 8Gi}}
  large: {arrivals: 6/h, runTime: 30m, namespace: large, requests: {cpu: 12, memory: 48Gi}}
until: 1d
warmUp: 2h
variants:
  spread: {}
  packed: most-allocated.yaml

apiVersion: schedsim.io/v1
kind: Scenario
description: "A shop and its batch jobs grow by 30%, and a zone fails at the busiest moment: try `plan`."
pools:
  general: {nodes: 9, zones: [a, b, c], allocatable: {cpu: 8, memory: 32Gi}, price: 0.38/h}
  gpu:
    nodes: 3
    zones: [a, b, c]
    allocatable: {cpu: 32, memory: 128Gi, nvidia.com/gpu: 4}
    taints: ["nvidia.com/gpu:NoSchedule"]
    price: 4.10/h
workloads:
  web:
    replicas: 18
    priority: 2000
    requests: {cpu: 1, memory: 2Gi}
    spread: {by: zone, hard: false}
  batch:
    arrivals: {rate: 30/h, daily: {peak: 14h, amplitude: 0.5}}
    runTime: {median: 20m, p99: 2h}
    requests: {cpu: 2, memory: 4Gi}
  training:
    arrivals: 4/h
    runTime: {median: 45m, p99: 3h}
    requests: {cpu: 4, memory: 16Gi, nvidia.com/gpu: [1, 1, 2]}
load: 1.3
until: 1d
events:
- {at: peak, fail: {each: zone}, for: 4h}
require:
- latency.p95 <= 5m
- available[deployment/default/web].min >= 60%

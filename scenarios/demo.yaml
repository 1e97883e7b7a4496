apiVersion: schedsim.io/v1
kind: Scenario
description: "A day on six nodes: a web service, batch jobs, and urgent jobs that preempt them."
files: [priorities.yaml]
pools:
  general: {nodes: 6, zones: [a, b, c], allocatable: {cpu: 8, memory: 32Gi}, price: 0.38/h}
workloads:
  web:
    replicas: 12
    priority: service
    requests: {cpu: 500m, memory: 1Gi}
    spread: {by: topology.kubernetes.io/zone, maxSkew: 1}
  batch:
    arrivals: 30/h
    runTime: {median: 20m, p99: 2h}
    requests: {cpu: 2, memory: 4Gi}
  urgent:
    arrivals: 4/h
    runTime: 15m
    priority: urgent
    requests: {cpu: 4, memory: 8Gi}
until: 1d

apiVersion: schedsim.io/v1
kind: Scenario
description: "A zone is down for an hour: the wait, the preemptions, and the skew that stays after it returns."
# Pods are replaced only when their tolerations run out, and nothing moves them back.
files: [priorities.yaml]
pools:
  general: {nodes: 6, zones: [a, b, c], allocatable: {cpu: 8, memory: 32Gi}}
workloads:
  web:
    replicas: 12
    priority: service
    requests: {cpu: 2, memory: 4Gi}
    spread: {by: zone, hard: false}
  batch:
    arrivals: 20/h
    runTime: 30m
    requests: {cpu: 2, memory: 4Gi}
events:
- {at: 2h, fail: {zone: a}, for: 1h}
until: 8h
variants:
  today: {}
  hard-spread:  # no lasting skew, but the lost replicas wait until the zone is back
    workloads:
      web: {spread: {by: zone, hard: true}}

apiVersion: schedsim.io/v1
kind: Scenario
description: A rollout can end at 3-1-1 or 3-2-0 despite a hard maxSkew of 1. Try several seeds.
# The constraint counts the old pods too, and nothing moves the new ones once those have gone.
pools:
  general: {nodes: 3, allocatable: {cpu: 8, memory: 32Gi}}
workloads:
  web:
    replicas: 5
    requests: {cpu: 100m, memory: 128Mi}
    spread: {by: hostname, maxSkew: 1}
events:
- {at: 5m, restart: deployment/web}
until: 15m
variants:
  today: {}
  by-revision:
    workloads:
      web:
        spread: {by: hostname, maxSkew: 1, matchLabelKeys: [pod-template-hash]}

apiVersion: schedsim.io/v1
kind: Scenario
description: MostAllocated spreads 30 pods over 3 or 4 of 500 empty nodes, though all fit on one.
# The scheduler scores only a moving sample of a large cluster, which may miss the fullest node.
files: [most-allocated.yaml]
pools:
  general: {nodes: 500, allocatable: {cpu: 32, memory: 128Gi}}
workloads:
  batch:
    arrivals: {every: 1s, count: 30}
    requests: {cpu: 1, memory: 4Gi}
until: 5m
variants:
  today: {}
  score-all: {files: [pack-all-nodes.yaml]}

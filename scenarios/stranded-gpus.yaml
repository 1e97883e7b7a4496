apiVersion: schedsim.io/v1
kind: Scenario
description: Pods of 1, 3, 1 and 3 GPUs fit two 4-GPU nodes, yet one can be stranded. Try several seeds.
# The default scores spread CPU and memory, and do not look at GPUs.
pools:
  gpu: {nodes: 2, allocatable: {cpu: 32, memory: 128Gi, nvidia.com/gpu: 4}}
workloads:
  small:
    arrivals: {every: 2m, count: 2}
    requests: {cpu: 1, memory: 4Gi, nvidia.com/gpu: 1}
  large:
    arrivals: {every: 2m, count: 2, start: 1m}
    requests: {cpu: 1, memory: 4Gi, nvidia.com/gpu: 3}
until: 10m
variants:
  today: {}
  packed: {files: [pack-gpus.yaml]}

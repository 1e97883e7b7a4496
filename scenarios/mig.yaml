apiVersion: schedsim.io/v1
kind: Scenario
description: Small inference jobs queue for whole GPUs, and not for MIG partitions of the same GPUs.
pools:
  gpu:
    nodes: 2
    allocatable: {cpu: 64, memory: 512Gi}
    devices: {gpu.nvidia.com: {count: 4, model: H100}}
workloads:
  training: {arrivals: 1/h, runTime: {mean: 2h}, requests: {cpu: 8}, devices: {gpu.nvidia.com: 1}}
  inference: {arrivals: 16/h, runTime: {mean: 20m}, requests: {cpu: 1}, devices: {gpu.nvidia.com: 1}}
until: 2d
variants:
  whole: {}
  mig: {workloads: {inference: {devices: {gpu.nvidia.com: null, 1g.10gb: 1}}}}

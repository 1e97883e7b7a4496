apiVersion: schedsim.io/v1
kind: Scenario
description: The same jobs on the device plugin, on DRA, and with the small ones on MIG, measured in the same GPU-hours.
pools:
  plugin: {nodes: 2, allocatable: {cpu: 112, nvidia.com/gpu: 8}}
  dra: {nodes: 0, allocatable: {cpu: 112}, devices: {gpu.nvidia.com: {count: 8, model: H100}}}
workloads:
  large: {arrivals: 1/h, runTime: {mean: 1h}, requests: {cpu: 32, nvidia.com/gpu: 4}}
  small: {arrivals: 16/h, runTime: {mean: 30m}, requests: {cpu: 2, nvidia.com/gpu: 1}}
until: 2d
variants:
  plugin: {}
  dra:
    pools: {plugin: null, dra: {nodes: 2}}
    workloads:
      large: {requests: {nvidia.com/gpu: null}, devices: {gpu.nvidia.com: 4}}
      small: {requests: {nvidia.com/gpu: null}, devices: {gpu.nvidia.com: 1}}
  mig:
    pools: {plugin: null, dra: {nodes: 2}}
    workloads:
      large: {requests: {nvidia.com/gpu: null}, devices: {gpu.nvidia.com: 4}}
      small: {requests: {nvidia.com/gpu: null}, devices: {3g.40gb: 1}}

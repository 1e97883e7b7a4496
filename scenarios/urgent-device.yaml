apiVersion: schedsim.io/v1
kind: Scenario
description: An urgent pod waits hours for a DRA device, since preemption frees none.
pools:
  gpu: {nodes: 1, allocatable: {cpu: 32, memory: 256Gi}, devices: {gpu.nvidia.com: 2}}
workloads:
  batch: {arrivals: {burst: 2}, runTime: 3h, requests: {cpu: 4}, devices: {gpu.nvidia.com: 1}}
  urgent:
    arrivals: {burst: 1, start: 30m}
    runTime: 20m
    priority: 1000
    requests: {cpu: 4}
    devices: {gpu.nvidia.com: 1}
until: 7h
variants:
  dra: {}
  device-plugin:  # the same GPUs as a plain extended resource, which preemption does free
    pools: {gpu: {devices: null, allocatable: {nvidia.com/gpu: 2}}}
    workloads:
      batch: {devices: null, requests: {nvidia.com/gpu: 1}}
      urgent: {devices: null, requests: {nvidia.com/gpu: 1}}

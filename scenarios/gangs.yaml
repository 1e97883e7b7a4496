apiVersion: schedsim.io/v1
kind: Scenario
description: Two training jobs deadlock when placed pod by pod, and run in turn as Volcano gangs.
pools:
  gpu: {nodes: 2, allocatable: {cpu: 32, memory: 256Gi}, devices: {gpu.nvidia.com: 4}}
workloads:
  # While this runs, `first` takes the other four GPUs. Then `second`, which outranks it, gets these.
  earlier: {arrivals: {burst: 4}, runTime: 10m, requests: {cpu: 4}, devices: {gpu.nvidia.com: 1}}
  first:
    arrivals: {burst: 1, start: 1m}
    pods: 6
    allAtOnce: true
    runTime: 1h
    requests: {cpu: 4}
    devices: {gpu.nvidia.com: 1}
  second:
    arrivals: {burst: 1, start: 2m}
    pods: 6
    allAtOnce: true
    runTime: 1h
    priority: 10
    requests: {cpu: 4}
    devices: {gpu.nvidia.com: 1}
until: 3h
variants:
  pod-by-pod: {}
  gangs: {workloads: {first: {gang: true}, second: {gang: true}}}

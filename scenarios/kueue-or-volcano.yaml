apiVersion: schedsim.io/v1
kind: Scenario
description: The same jobs and quotas under Kueue, which evicts whole jobs, and under Volcano, which evicts single pods.
pools:
  h100: {nodes: 12, allocatable: {cpu: 112, nvidia.com/gpu: 8}}
queues:
  llm: {nvidia.com/gpu: 64}
  vision: {nvidia.com/gpu: 32}
sharing: reclaim
workloads:
  llm: {queue: llm, arrivals: 1.5/h, runTime: {mean: 2h}, pods: [1, 2, 4], allAtOnce: true, requests: {nvidia.com/gpu: 8}}
  vision: {queue: vision, arrivals: 2/h, runTime: {mean: 1h}, pods: [1, 2], allAtOnce: true, requests: {nvidia.com/gpu: 8}}
until: 2d
variants:
  kueue: {}
  volcano: {workloads: {llm: {gang: true}, vision: {gang: true}}}

apiVersion: schedsim.io/v1
kind: Scenario
description: Three made-up days of six teams' jobs on 1,024 GPUs, with four ways to share their quotas.
files: [pack-gpus.yaml]
pools:
  h100: {nodes: 128, allocatable: {cpu: 112, nvidia.com/gpu: 8}, topology: {block: 32, rack: 4}, price: 25/h}
queues:
  llm: {nvidia.com/gpu: 384}
  vision: {nvidia.com/gpu: 208}
  ranking: {nvidia.com/gpu: 144}
  speech: {nvidia.com/gpu: 112}
  research: {nvidia.com/gpu: 112}
  infra: {nvidia.com/gpu: 64}
workloads:
  llm:
    queue: llm
    arrivals: 2.6/h
    runTime: {mean: 3h}
    pods: {values: [2, 4, 8, 16], weights: [4, 3, 2, 1]}
    allAtOnce: true
    requests: {nvidia.com/gpu: 8}
  vision:
    queue: vision
    arrivals: 5.5/h
    runTime: {mean: 2h}
    pods: {values: [1, 2, 4], weights: [3, 2, 1]}
    allAtOnce: true
    requests: {nvidia.com/gpu: 8}
  ranking:
    queue: ranking
    arrivals: 8/h
    runTime: {mean: 90m}
    pods: {values: [1, 2], weights: [4, 1]}
    allAtOnce: true
    requests: {nvidia.com/gpu: 8}
  speech:
    queue: speech
    arrivals: 11/h
    runTime: {mean: 2h}
    requests: {nvidia.com/gpu: 4}
  research:
    queue: research
    arrivals: 19/h
    runTime: {mean: 2h}
    requests: {nvidia.com/gpu: [1, 2, 4]}
  infra:
    queue: infra
    arrivals: 4/h
    runTime: {mean: 1h}
    pods: {values: [1, 2], weights: [3, 1]}
    allAtOnce: true
    requests: {nvidia.com/gpu: 8}
warmUp: 6h
until: 3d
variants:
  apart: {}
  borrow: {sharing: borrow}
  reclaim: {sharing: reclaim}
  fair: {sharing: fair}

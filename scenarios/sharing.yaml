apiVersion: schedsim.io/v1
kind: Scenario
description: Three teams wait less when they lend each other idle quota, and lose work when they take it back.
pools:
  h100: {nodes: 16, allocatable: {cpu: 112, nvidia.com/gpu: 8}}
queues:
  llm: {nvidia.com/gpu: 64}
  vision: {nvidia.com/gpu: 40}
  research: {nvidia.com/gpu: 24}
workloads:
  llm: {queue: llm, arrivals: 1.5/h, runTime: {mean: 2h}, pods: [1, 2, 4], allAtOnce: true, requests: {nvidia.com/gpu: 8}}
  vision: {queue: vision, arrivals: 3/h, runTime: {mean: 1h}, requests: {nvidia.com/gpu: 8}}
  research: {queue: research, arrivals: 2/h, runTime: {mean: 1h}, requests: {nvidia.com/gpu: 8}}
until: 3d
variants:
  apart: {}
  borrow: {sharing: borrow}
  reclaim: {sharing: reclaim}
  fair: {sharing: fair}

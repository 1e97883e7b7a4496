apiVersion: schedsim.io/v1
kind: Scenario
description: Jobs wait longer if those of up to 4 nodes must stay in a rack, and larger ones in a block.
pools:
  h100: {nodes: 32, allocatable: {cpu: 112, nvidia.com/gpu: 8}, topology: {block: 16, rack: 4}}
workloads:
  train:
    arrivals: 4/h
    runTime: {mean: 2h}
    pods: {values: [1, 2, 3, 4, 8], weights: [4, 3, 2, 2, 1]}
    requests: {nvidia.com/gpu: 8}
    gang: true
until: 3d
variants:
  anywhere: {}
  preferred: {workloads: {train: {within: prefer rack}}}
  required: {workloads: {train: {within: {rack: 4, block: 16}}}}

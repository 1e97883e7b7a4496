apiVersion: schedsim.io/v1
kind: Scenario
description: Karmada's general estimator sends a 12-CPU replica to ten nodes of 8, where it never runs.
pools:
  small: {cluster: small-nodes, nodes: 10, allocatable: {cpu: 8, memory: 32Gi}}
  large: {cluster: large-nodes, nodes: 2, allocatable: {cpu: 16, memory: 64Gi}}
workloads:
  solver: {replicas: 1, requests: {cpu: 12, memory: 8Gi}}
until: 1h
variants:
  general:
    patch:
      karmada/karmada:
        spec: {components: {karmadaScheduler: {extraArgs: {enable-scheduler-estimator: "false"}}}}
  node-by-node: {}
---
{apiVersion: operator.karmada.io/v1alpha1, kind: Karmada, metadata: {name: karmada}}
---
{apiVersion: cluster.karmada.io/v1alpha1, kind: Cluster, metadata: {name: small-nodes}}
---
{apiVersion: cluster.karmada.io/v1alpha1, kind: Cluster, metadata: {name: large-nodes}}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: roomiest}
spec:
  resourceSelectors: [{apiVersion: apps/v1, kind: Deployment}]
  placement:
    replicaScheduling: {replicaDivisionPreference: Aggregated}

apiVersion: schedsim.io/v1
kind: Scenario
description: Batch jobs fill two clusters, and urgent ones wait for room unless Karmada may preempt.
pools:
  east: {cluster: east, nodes: 4, allocatable: {cpu: 16, memory: 64Gi}}
  west: {cluster: west, nodes: 4, allocatable: {cpu: 16, memory: 64Gi}}
workloads:
  batch: {arrivals: 6/h, pods: 4, runTime: {min: 30m, max: 90m}, requests: {cpu: 4}, priority: 1}
  urgent: {arrivals: 1/h, pods: 8, runTime: 10m, requests: {cpu: 4}, priority: 100}
until: 1d
variants:
  priority-only: {}
  preemption:
    patch:
      karmada/karmada: {spec: {featureGates: {PriorityBasedPreemptiveScheduling: true}}}
---
apiVersion: operator.karmada.io/v1alpha1
kind: Karmada
metadata: {name: karmada}
spec: {featureGates: {PriorityBasedScheduling: true}}
---
{apiVersion: cluster.karmada.io/v1alpha1, kind: Cluster, metadata: {name: east}}
---
{apiVersion: cluster.karmada.io/v1alpha1, kind: Cluster, metadata: {name: west}}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: jobs}
spec:
  resourceSelectors: [{apiVersion: batch/v1, kind: Job}]
  schedulePriority: {priorityClassSource: PodPriorityClass}
  placement:
    replicaScheduling: {replicaDivisionPreference: Aggregated}

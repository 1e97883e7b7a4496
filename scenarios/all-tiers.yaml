apiVersion: schedsim.io/v1
kind: Scenario
description: Karmada divides jobs, Kueue admits them and gangs claim GPUs, while a zone fails and urgent work preempts.
pools:
  east: &gpus {cluster: east, nodes: 4, zones: [a, b], allocatable: {cpu: 20}, devices: {gpu.nvidia.com: 4}}
  west: {<<: *gpus, cluster: west, zones: [c, d]}
workloads:
  train: &job
    arrivals: {rate: 3/h, end: 8h}
    pods: 8
    runTime: {min: 30m, max: 90m}
    requests: {cpu: 4}
    devices: {gpu.nvidia.com: 1}
    gang: true
    queue: default
  # The second comes while the zone is down: its part in east waits in every tier.
  urgent: {<<: *job, arrivals: {every: 2h, start: 150m, count: 2}, pods: 6, runTime: 20m, priority: 100}
events:
- {at: 4h, fail: {zone: a}, for: 2h}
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
  placement:
    replicaScheduling: {weightPreference: {dynamicWeight: AvailableReplicas}}
---
# Each member inherits these, and so has a quota of its own: enough for its 16 GPUs.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
integrations: {frameworks: [batch/job]}
waitForPodsReady: {timeout: 3h}
resources: {deviceClassMappings: [{name: gpus, deviceClassNames: [gpu.nvidia.com]}]}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: any}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: research}
spec:
  namespaceSelector: {}
  preemption: {withinClusterQueue: LowerPriority}
  resourceGroups:
  - coveredResources: [cpu, gpus]
    flavors: [{name: any, resources: [{name: cpu, nominalQuota: 64}, {name: gpus, nominalQuota: 16}]}]
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: default}, spec: {clusterQueue: research}}

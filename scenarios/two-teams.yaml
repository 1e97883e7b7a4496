# Each team has 8 GPUs of its own, and the cohort has 16 more. Vision submits a sweep, and speech a smaller
# batch an hour later. In a cohort, whoever came first keeps those 16; fair sharing splits them.
apiVersion: schedsim.io/v1
kind: Scenario
description: Two teams' Kueue quotas apart, in a cohort, and with fair sharing.
nodes: unlimited
workloads:
  sweep: &job {queue: vision, arrivals: {burst: 160}, runTime: {min: 30m, max: 90m}, requests: {nvidia.com/gpu: 1}}
  tuning: {<<: *job, queue: speech, arrivals: {burst: 48, start: 1h}}
until: 1d
variants:
  apart: {}
  cohort:
    patch: &cohort
      clusterqueue/*: {spec: {cohortName: ml, preemption: {reclaimWithinCohort: Any}}}
  fair:
    patch:
      <<: *cohort
      kueue/cluster: {spec: {config: {preemption: {preemptionPolicy: FairSharing}}}}
---
apiVersion: kueue.openshift.io/v1
kind: Kueue
metadata: {name: cluster}
spec: {config: {integrations: {frameworks: [BatchJob]}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {kueue.openshift.io/managed: "true"}}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: any}}
---
apiVersion: v1
kind: List
items:
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ClusterQueue
  metadata: {name: vision}
  spec: &quota
    namespaceSelector: {}
    resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors: [{name: any, resources: [{name: nvidia.com/gpu, nominalQuota: 8}]}]
- {apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: speech}, spec: *quota}
- {apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: vision}, spec: {clusterQueue: vision}}
- {apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: speech}, spec: {clusterQueue: speech}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Cohort
metadata: {name: ml}
spec:
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors: [{name: any, resources: [{name: nvidia.com/gpu, nominalQuota: 16}]}]

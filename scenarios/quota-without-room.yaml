# Kueue counts quota and never looks at nodes. The wide job's pods need 8 GPUs on one node, and the
# nodes have 4 each: it holds the whole quota and runs nothing, until waitForPodsReady evicts it.
apiVersion: schedsim.io/v1
kind: Scenario
description: A job has Kueue's quota but finds no node, and waitForPodsReady frees the quota for others.
pools:
  gpu: {nodes: 4, allocatable: {cpu: 32, nvidia.com/gpu: 4}}
workloads:
  wide: {queue: team, arrivals: {burst: 1}, pods: 2, runTime: 1h, requests: {nvidia.com/gpu: 8}}
  narrow: {queue: team, arrivals: {every: 10m, start: 5m, count: 18}, runTime: 30m, requests: {nvidia.com/gpu: 4}}
until: 6h
variants:
  holds: {}
  frees:
    patch:
      kueue/cluster:
        spec: {config: {gangScheduling: {policy: ByWorkload, byWorkload: {timeoutSeconds: 600}}}}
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
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: team}
spec:
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors: [{name: any, resources: [{name: nvidia.com/gpu, nominalQuota: 16}]}]
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: team}, spec: {clusterQueue: team}}

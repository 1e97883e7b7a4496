# A job that needs the whole quota arrives among small ones. BestEffortFIFO lets them pass it for as
# long as they keep coming. StrictFIFO holds them back until it has run.
apiVersion: schedsim.io/v1
kind: Scenario
description: Kueue's BestEffortFIFO starves a large job, and StrictFIFO blocks the small ones behind it.
nodes: unlimited
workloads:
  small: {queue: team, arrivals: {rate: 30/h, end: 8h}, runTime: {min: 10m, max: 30m}, requests: {cpu: 2}}
  large: {queue: team, arrivals: {burst: 1, start: 1h}, pods: 8, runTime: 1h, requests: {cpu: 4}}
variants:
  best-effort: {}
  strict: {patch: {clusterqueue/team: {spec: {queueingStrategy: StrictFIFO}}}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: any}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: team}
spec:
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [cpu]
    flavors: [{name: any, resources: [{name: cpu, nominalQuota: 32}]}]
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: team}, spec: {clusterQueue: team}}

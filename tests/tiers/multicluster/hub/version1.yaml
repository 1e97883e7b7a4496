# Version 1's fields and kinds for member clusters. What is here must always load and mean the same.
apiVersion: schedsim.io/v1
kind: Scenario
clusters:
  east: ../../../inputs/version1/cluster.yaml
  west: [../../../inputs/version1/cluster.yaml]
pools:
  more: {cluster: east, nodes: 1, allocatable: {cpu: 4, nvidia.com/gpu: 8}}
  spare: {cluster: west, nodes: 2, allocatable: {cpu: 4, nvidia.com/gpu: 2}}
workloads:
  local: {cluster: east, replicas: 2, requests: {cpu: 1}}
  placed: {namespace: fleet, replicas: 3, requests: {cpu: 1}}
traces:
- {file: ../../../inputs/version1/shapes.csv, cluster: west, fill: {to: 0.5, of: nvidia.com/gpu}}
events:
- {at: 1h, cordon: {cluster: west, zone: a}}
- {at: 1h, cordon: [west/spare-0]}
- {at: 2h, randomFailures: {rate: 1/1000d, cluster: east, end: 3h}, for: 5m}
- {at: 3h, fail: {each: cluster}}
until: 4h
---
apiVersion: schedsim.io/v1
kind: SkuCapacity
metadata: {name: azure}
spec:
  regions: {eastus: {D4: 1}, westus: {D4: 5}}
  errors: {northeurope: 503}
---
apiVersion: cluster.kubernetes-fleet.io/v1
kind: MemberCluster
metadata: {name: east, labels: {fleet.azure.com/location: eastus, fleet.azure.com/subscription-id: s}}
---
apiVersion: cluster.kubernetes-fleet.io/v1
kind: MemberCluster
metadata: {name: west, labels: {fleet.azure.com/location: westus, fleet.azure.com/subscription-id: s}}
---
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterResourcePlacement
metadata: {name: fleet}
spec:
  resourceSelectors: [{group: "", version: v1, kind: Namespace, name: fleet}]
  policy:
    affinity:
      clusterAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          clusterSelectorTerms:
          - propertySelector:
              matchExpressions:
              - {name: kubernetes.azure.com/vm-sizes/D4/capacity, operator: Ge, values: ["5"]}
---
apiVersion: v1
kind: Pod
metadata: {name: agent, annotations: {schedsim.io/cluster: east}}
spec: {containers: [{name: main}]}

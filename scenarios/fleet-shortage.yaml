apiVersion: schedsim.io/v1
kind: Scenario
description: One region runs short of a VM size, and Fleet's spread leaves the other two half empty.
workloads:
  api: {namespace: shop, replicas: 3, requests: {cpu: 2, memory: 4Gi}}
pools:
  east-1: &nodes {cluster: east-1, nodes: 2, allocatable: {cpu: 4, memory: 16Gi}}
  east-2: {<<: *nodes, cluster: east-2}
  west-1: {<<: *nodes, cluster: west-1}
  west-2: {<<: *nodes, cluster: west-2}
  north-1: {<<: *nodes, cluster: north-1}
until: 1h
variants:
  shortage: {}
  in-stock:
    patch:
      skucapacity/azure: {spec: {regions: {northeurope: {Standard_D4s_v5: 50}}}}
  schedule-anyway:
    patch:
      clusterresourceplacement/shop:
        spec:
          policy:
            topologySpreadConstraints:
            - {topologyKey: fleet.azure.com/location, whenUnsatisfiable: ScheduleAnyway}
---
apiVersion: schedsim.io/v1
kind: SkuCapacity
metadata: {name: azure}
spec:
  regions:
    eastus: {Standard_D4s_v5: 50}
    westus: {Standard_D4s_v5: 50}
    northeurope: {Standard_D4s_v5: 3}
---
apiVersion: placement.kubernetes-fleet.io/v1
kind: ClusterResourcePlacement
metadata: {name: shop}
spec:
  resourceSelectors: [{group: "", version: v1, kind: Namespace, name: shop}]
  policy:
    placementType: PickN
    numberOfClusters: 4
    topologySpreadConstraints: [{topologyKey: fleet.azure.com/location}]
    affinity:
      clusterAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          clusterSelectorTerms:
          - propertySelector:
              matchExpressions:
              - {name: kubernetes.azure.com/vm-sizes/Standard_D4s_v5/capacity, operator: Ge, values: ["10"]}
---
apiVersion: v1
kind: List
items:
- &member
  apiVersion: cluster.kubernetes-fleet.io/v1
  kind: MemberCluster
  metadata: {name: east-1, labels: &east {fleet.azure.com/location: eastus, fleet.azure.com/subscription-id: shop}}
- {<<: *member, metadata: {name: east-2, labels: *east}}
- {<<: *member, metadata: {name: west-1, labels: &west {<<: *east, fleet.azure.com/location: westus}}}
- {<<: *member, metadata: {name: west-2, labels: *west}}
- {<<: *member, metadata: {name: north-1, labels: {<<: *east, fleet.azure.com/location: northeurope}}}

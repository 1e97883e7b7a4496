# One node with one GPU, and two pods that each claim one, for a scheduler of your own.
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Node, metadata: {name: a}, status: {allocatable: {cpu: 8, pods: 110}}}
- {apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu}}
- apiVersion: resource.k8s.io/v1
  kind: ResourceSlice
  metadata: {name: a}
  spec: {driver: gpu.example.com, nodeName: a, pool: {name: a}, devices: [{name: gpu-0}]}
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaimTemplate
  metadata: {name: one-gpu}
  spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}}}
- apiVersion: v1
  kind: Pod
  metadata: {name: first}
  spec: &spec
    schedulerName: first-fit
    resourceClaims: [{name: gpu, resourceClaimTemplateName: one-gpu}]
    containers: [{name: main, resources: {requests: {cpu: 1}}}]
- {apiVersion: v1, kind: Pod, metadata: {name: second}, spec: *spec}

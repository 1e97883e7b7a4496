apiVersion: schedsim.io/v1
kind: Scenario
description: A made-up shop on 48 nodes in three zones, with HPAs, disruption budgets and a database on zonal volumes.
pools:
  general: {nodes: 45, zones: [a, b, c], allocatable: {cpu: 7900m, memory: 30208Mi}, price: 0.384/h}
  data:
    nodes: 3
    zones: [a, b, c]
    allocatable: {cpu: 7900m, memory: 60928Mi}
    taints: ["dedicated=data:NoSchedule"]
    price: 0.512/h
workloads:
  gateway: {replicas: 24, requests: {cpu: 1, memory: 1Gi}, spread: zone}
  web: {replicas: 60, requests: {cpu: 500m, memory: 1Gi}, spread: {by: zone, hard: false}}
  search: {replicas: 36, requests: {cpu: 1, memory: 4Gi}, spread: {by: zone, hard: false}}
  catalog: {replicas: 30, requests: {cpu: 500m, memory: 2Gi}, spread: {by: zone, hard: false}}
  cart: {replicas: 18, requests: {cpu: 500m, memory: 1Gi}, spread: {by: zone, hard: false}}
  checkout: {replicas: 12, requests: {cpu: 1, memory: 2Gi}, spread: zone}
  payments: {replicas: 9, requests: {cpu: 500m, memory: 1Gi}, spread: zone}
  reco: {replicas: 12, requests: {cpu: 2, memory: 8Gi}}
  images: {replicas: 40, requests: {cpu: 750m, memory: 1536Mi}}
  worker: {replicas: 120, requests: {cpu: 250m, memory: 512Mi}}
  mailer: {replicas: 20, requests: {cpu: 100m, memory: 256Mi}}
  reports: {replicas: 6, requests: {cpu: 2, memory: 6Gi}}
  admin: {replicas: 1, requests: {cpu: 250m, memory: 512Mi}}
settings: {latency: {startup: 20s}}
variants:
  fixed: {}
  autoscaled: {pools: {general: {autoscale: {min: 9, max: 60}}}}
  packed: {pools: {general: {autoscale: {min: 9, max: 60}}}, files: [most-allocated.yaml]}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: zonal}
provisioner: disk.example.com
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: data-0}
spec: {drivers: [{name: disk.example.com, topologyKeys: [topology.kubernetes.io/zone]}]}
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: data-1}
spec: {drivers: [{name: disk.example.com, topologyKeys: [topology.kubernetes.io/zone]}]}
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: data-2}
spec: {drivers: [{name: disk.example.com, topologyKeys: [topology.kubernetes.io/zone]}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 3
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      containers: [{name: db, image: db, resources: {requests: {cpu: 4, memory: 32Gi}}}]
      nodeSelector: {schedsim.io/pool: data}
      tolerations: [{key: dedicated, value: data}]
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {storageClassName: zonal, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Ti}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: gateway}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: gateway}
  maxReplicas: 48
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 120
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: search}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: search}
  maxReplicas: 45
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: gateway}
spec: {maxUnavailable: 10%, selector: {matchLabels: {app: gateway}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: checkout}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: checkout}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: payments}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: payments}}}

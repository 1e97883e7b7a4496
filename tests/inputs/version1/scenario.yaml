# Every field of version 1. Add to this file; what is here must always load and mean the same.
apiVersion: schedsim.io/v1
kind: Scenario
metadata: {name: every-field}
description: Uses every field.
files: [cluster.yaml]
patch:
  deployment/shop/api: {spec: {replicas: 4}}
pools:
  old: {selector: tier=old, price: 146/month, nodes: 2, zones: [a, b]}
  gpu:
    nodes: 3
    zones: [a, b, c]
    allocatable: {cpu: 32, memory: 128Gi, nvidia.com/gpu: 4}
    labels: {tier: gpu}
    taints: ["nvidia.com/gpu:NoSchedule", {key: spot, value: "yes", effect: PreferNoSchedule}]
    devices:
      nic.example.com: 2
      gpu.example.com: {count: 1, attributes: {model: x}, capacity: {memory: 8Gi}, partitions: {half: 2}}
    price: 2.10/h
workloads:
  web:
    replicas: 3
    namespace: shop
    requests: {cpu: 500m, memory: 1Gi}
    priority: 100
    labels: {team: shop}
    nodeSelector: {kubernetes.io/os: linux}
    tolerations: [spot, "nvidia.com/gpu:NoSchedule"]
    spread: [zone, {by: hostname, maxSkew: 2, hard: false, matchLabelKeys: [pod-template-hash]}]
  train:
    template: job.yaml
    arrivals: {rate: 2/h, daily: {peak: 2h, amplitude: 0.8}, start: 10m, end: 6h, count: 5}
    runTime: {median: 20m, p99: 2h, max: 3h}
    pods: {values: [1, 2], weights: [3, 1]}
    allAtOnce: true
    gang: true
    queue: default
    requests: {cpu: {min: 1, max: 4, step: 1}, memory: {mean: 2Gi}, nvidia.com/gpu: [0.5, 1]}
  report:
    template: {spec: {containers: [{name: main, resources: {requests: {cpu: 1}}}]}}
    arrivals: {every: 4h, burst: 2}
    runTime: {median: 1m, p90: 2m}
    devices: {half: 1}
  probe: {arrivals: 1/h, runTime: {median: 1s, p95: 2s}}
traces:
- file: history.csv
  columns: {name: Job, arrival: Submitted, start: Started, end: Ended, pods: Workers, cpu: CPUs,
            memory: MemGB Gi, labels.team: Team, template: Type, queue: null}
  decimal: ","
  dates: dayFirst
  requestsPer: job
  templates: {train: job.yaml}
  allAtOnce: false
  gang: false
  replaces: Job
  start: 5m
  compress: 2
  resampleDays: 2
- file: shapes.csv
  template: job.yaml
  fill: {to: 0.25, of: nvidia.com/gpu}
events:
- {at: 1h, apply: {apiVersion: v1, kind: Namespace, metadata: {name: new}}}
- {at: 2h, scale: {deployment/web: 5}}
- {at: 3h, patch: {deployment/web: {spec: {template: {metadata: {labels: {version: two}}}}}}}
- {at: 4h, restart: deployment/shop/api}
- {at: 5h, delete: deployment/shop/api}
- {at: 6h, addNodes: {gpu: 1}}
- {at: 7h, cordon: tier=old}
- {at: 8h, uncordon: {selector: tier=old}}
- {at: 9h, drain: {pool: gpu, count: 1, order: largest}, for: 10m}
- {at: 10h, fail: {zone: b, names: [gpu-1]}}
- {at: 11h, recover: [gpu-1]}
- {at: 11h, randomFailures: {rate: 1/30d, pool: gpu, selector: tier, zone: a, end: 12h}, for: 5m}
- {at: peak, fail: {each: topology.kubernetes.io/zone}, for: 30m}
settings:
  tieBreak: fixed
  victims: lost
  unschedulable: wait
  skipPlugins: [Coscheduling]
  latency: {cycle: 1ms, topologyCycle: 2ms, binding: 3ms, startup: 4s, nodeMonitorGrace: 40s,
            rolloutStep: 1s, session: 2s}
until: 12h
warmUp: 30m
load: 2
repack: true
require: [latency.p95 <= 15m]
variants:
  today: {}
  bigger: {pools: {gpu: {nodes: 6}}, load: 3}
  patched: {patch: {deployment/*: {spec: {replicas: 1}}}}
  filed: {files: [job.yaml]}
  short: job.yaml
  unlimited: {nodes: unlimited, traces: [], events: []}
  member:
    clusters: {east: cluster.yaml}
    pools: {gpu: {cluster: east}}
    workloads: {web: {cluster: east}}
    traces: [{file: shapes.csv, cluster: east, fill: {to: 0.25, of: nvidia.com/gpu}}]
    events:
    - {at: 1h, fail: {cluster: east}}
    - {at: 2h, randomFailures: {rate: 1/30d, cluster: east}, for: 5m}
  retyped: {files: [types.csv], pools: {old: {type: large}}, settings: {gangs: kubernetes, currency: EUR}}
  elastic:
    pools: {gpu: {autoscale: {min: 1, max: 5}}}
    traffic:
    - {factor: 1.1, steps: {1h: 2}, selector: team=shop, workloads: deployment/shop/web}
    - {file: traffic.csv, column: factor, sheet: null}
    requestsFromUse: {}
    events: [{at: 1h, upgrade: {pool: old, surge: 1, maxUnavailable: 1, timeout: 15m}}]
  teams:
    pools: {gpu: {topology: {rack: 2}}}
    workloads: {train: {within: rack}}
    traces: [{file: shapes.csv, where: [gpu > 0], fill: {to: 0.25, of: nvidia.com/gpu}}]
    queues: {default: {nvidia.com/gpu: 8, weight: 2, cohort: all}}
    sharing: fair
    scaleQuotas: 1
plugins: [tight.py]

# The README's picture: a day on two pools, in which one zone fails for two hours.
pools:
  general: {nodes: 180, zones: [a, b, c], allocatable: {cpu: 16, memory: 64Gi}}
  large: {nodes: 36, zones: [a, b, c], allocatable: {cpu: 64, memory: 512Gi}, taints: ["large:NoSchedule"]}
workloads:
  batch:
    arrivals: {rate: 230/h, daily: {peak: 11h, amplitude: 0.7}}
    runTime: {median: 1h, p99: 5h}
    requests: {cpu: [2, 4, 8], memory: 8Gi}
  nightly:
    arrivals: {rate: 30/h, daily: {peak: 2h, amplitude: 0.9}}
    runTime: {median: 90m, p99: 6h}
    requests: {cpu: [16, 24, 32], memory: 128Gi}
    tolerations: [large]
events:
- {at: 15h, fail: {zone: b}, for: 2h}
until: 1d

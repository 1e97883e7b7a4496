variants:
  plugin: {}
  dra: &dra
    pools:
      h100: {allocatable: {nvidia.com/gpu: null}, devices: {gpu.nvidia.com: {count: 8, model: H100}}}
    traces:
    - &whole {file: gpu-jobs.csv, allAtOnce: true, columns: {gpu: null, devices.gpu.nvidia.com: gpu}}
  mig:
    <<: *dra
    traces:
    - {<<: *whole, where: gpu > 1}
    - {<<: *whole, where: gpu == 1, columns: {gpu: null}, devices: {3g.40gb: 1}}
---
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
resources:
  deviceClassMappings: [{name: nvidia.com/gpu, deviceClassNames: [gpu.nvidia.com, 3g.40gb]}]

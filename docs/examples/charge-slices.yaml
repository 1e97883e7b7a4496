apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
resources:
  deviceClassMappings:
  - name: nvidia.com/gpu
    deviceClassNames: [gpu.nvidia.com, 3g.40gb]
    sources: [{counter: {name: multiprocessors, driver: gpu.nvidia.com}}]

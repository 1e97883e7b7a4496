apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels: {kueue.x-k8s.io/queue-name: ads}
  annotations: {schedsim.io/run-time: 20m}
spec:
  parallelism: 2
  template:
    spec:
      restartPolicy: Never
      containers:
      - {name: main, image: train, resources: {requests: {cpu: 2}}}

"""kube-scheduler: extension points, profiles, the queue and the cycle."""

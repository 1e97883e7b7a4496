"""Everything that makes, runs or removes pods: Kubernetes' controllers and the kubelets.

Read `manager` first: it builds all the parts, and takes the requests to evict, scale and freeze.
Then read `kubelet`, which runs a pod on its node. `traces` makes the pods of tables, `workloads`
makes those of Deployments, Jobs and the like, and `nodes` drains and fails nodes. `quotas` keeps
pods from being made, `volumes` binds claims, `unlimited` serves runs without nodes, and `watchdog`
stops a run that would never end.
"""

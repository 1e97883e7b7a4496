"""Stand-ins for the operators that keep replicas.

Read `workloads`, which gives each object its built-in workloads, and then `revisions`, which runs
those that behave like a Deployment. Operators' jobs are run by `../workloads/frameworks`.
"""

"""Generates the workloads that a scenario describes.

Start with `workloads`, which makes a Deployment or rows of jobs. `arrivals` draws the jobs'
times.
"""

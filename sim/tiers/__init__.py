"""The real systems beside kube-scheduler, one to a folder.

Read `base` for the interface and `registry` for the list. In each folder, start at `tier`.
"""

"""Who makes PodGroups and pods.

`jobs` is the controller of Volcano's Job, whose kind is in `job_kind`. `owner_groups` gives the
groups that Volcano's PodGroup controller and other projects' operators make for their pods.
"""

"""What is known of each operator: where its kinds keep their pods, and how it builds them.

Read `cursor` and `description` first. `replicated` has the kinds that keep replicas, with help from
`strategies` and `prometheus`. `ray` and `spark` give the pod sets of jobs in `../frameworks`, and
`gangs` the Volcano PodGroups that their operators make.
"""

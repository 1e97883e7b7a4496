"""The descheduler, which evicts running pods so that the scheduler places them anew.

`kinds` has its policy, and `programs` finds when it runs. A pass, in `one_pass`, sees the cluster
through `view`, and lets `strategies` evict the pods that `protections` allows. `runner` puts the
passes on the clock, and `loops` notices when the scheduler undoes them.
"""

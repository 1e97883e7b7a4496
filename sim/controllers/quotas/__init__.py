"""ResourceQuotas, which keep pods from being made.

Read `enforcement` first: the store asks it about each new pod. `accounts` has what is used of each
quota, and `retries` says when the owner of a refused pod tries again.
"""

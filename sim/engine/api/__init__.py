"""A cluster's API server.

Read `store` and `watching` first. `transaction` validates and applies documents of the `kinds`
that are known. `admission_hook` is where a job asks whether it may start. `quota_accounts` has what
is used of each ResourceQuota, and `quota_retries` says when what one refused is tried again.
"""

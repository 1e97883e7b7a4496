"""The values of fields that many kinds share.

Read `quantity` and `duration` first, since amounts and times are integers everywhere. Then come
`selectors`, `taints`, `affinity` and `cron`.
"""

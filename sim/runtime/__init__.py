"""Putting the parts together, and running them.

Read `running` for a whole run, or `simulation` for one that is stepped by hand. Both make a
`world`, which has a `control_plane` for each cluster and a `router` that sends objects to them.
`playback` feeds the input in over time, and `result` is what comes out. `cron_jobs` works out how
long CronJobs go on, and `plain_rows` is a shortcut for large tables.
"""

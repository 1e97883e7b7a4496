"""`compare` runs variants on the same seeds, and tells which differences are beyond noise.

Start with `study`. `variants` makes an experiment of each variant, `measure` reads the metrics of
a run, and `record` is what is kept of all runs. `comparison` works the answer out from that record
with `statistics`. `warnings`, `findings`, `page` and `plots` present it.
"""

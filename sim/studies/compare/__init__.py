"""`compare` runs variants on the same seeds, and tells which differences are beyond noise.

Start with `study`. `variants` makes an experiment of each variant, `measure` and `background` read
a run, and `record` is what is kept of all runs. `comparison` works the answer out from that record
with `statistics`. `groups` names the best variant for each group, and `contrast` tells like
variants apart. `alerts` finds what the overall figures hide, `changes` judges each difference, and
`answer` words what matters most.
`warnings`, `findings`, `labels`, `wording`, `page` and `plots` present it all.
"""

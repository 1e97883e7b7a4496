"""This package reaches the decisions of the plain `Cycle` in less time.

`choosing` picks the way for each pod, and `shape_cache` keeps plugins prepared. `fused` does the
work of the commonest plugins in one kernel: `kernel_args` lays out its input, and `scan` and
`scan_rules` are its code. They call the plugins' own formulas, and the tests compare both ways.
`lookahead` runs that kernel for many pods in one call.
"""

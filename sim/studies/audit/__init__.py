"""`audit` checks a real scheduler's recorded bindings against the simulator's.

Start with `study`. `steps` turns a recording into changes and decisions, `order` says which
decisions may have been made by each step, and `auditor` takes the steps one by one. `verdicts`
judges a single decision, and `page` puts the answer into words.
"""

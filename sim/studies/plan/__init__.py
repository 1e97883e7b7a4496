"""`plan` finds the cheapest pool sizes that meet some requirements.

Read it in this order:

- `study` leads from the question to the answer. `question` checks what was asked, and `estimate`
  and `dump_pods` look at the input before the search begins.
- `beyond_help` finds the pods that no size helps.
- `violations` has the one rule for whether a size is enough.
- `search` picks the sizes to try, and `trials` runs each on every seed and in every case of
  `losses`.
- `reading` reduces a run to its violations and a few numbers, with `blocked` and `usage`. `points`
  combines the readings of one size.
- `instance_types` compares the plans of several types.
- `answer`, `headline`, `page` and `plots` present the plan.
"""

"""Questions that take many runs: compare, plan and fit."""

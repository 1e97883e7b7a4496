"""Turns the ledger of a run into numbers, tables, reports and saved folders.

Nothing here looks at a scheduler or a cluster. The ledger is copied into `Facts`, and everything
else is worked out from those, so a loaded result does all that a fresh one does. Read in this
order:

1. `facts` has the columns that a result keeps. `metrics/` gathers them, and makes the summary
   and the DataFrames of them. `units` describes a summary's numbers.
2. `blocks` has the notes, tables and pictures of a report, and `report/` renders them.
3. `section` is how a tier adds its own part to each of those.
4. `archive` is the saved form of the facts. `saved` and `folder` serve saved studies as well.

`sim.runtime.result.Result` offers all of this to users.
"""

"""Presents results to people: in a terminal, on an HTML page, and as plots. Read in this order:

1. `text` words single numbers, and `findings` words the parts of a summary.
2. `overview` chooses what to say about a run. `terminal` and `run_page` render that.
3. `console` renders any notes and tables in a terminal, and `page` renders them as HTML. The
   studies use both, and `spreadsheet` for their CSV files.
4. `style` has what all plots share. The plots of a run are in `load_plots` (with `heat_rows`),
   `wait_plots` and `gauge_plots`. Only these import matplotlib, so import them late.
"""

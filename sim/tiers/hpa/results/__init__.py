"""The HPAs' part of a result. `records` is what a run writes, and `section` what is made of it."""

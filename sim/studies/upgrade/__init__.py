"""`upgrade`: whether a pool's nodes can all be replaced. `study` finds out, and `page` says it."""

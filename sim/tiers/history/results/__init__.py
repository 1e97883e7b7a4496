"""`metrics` pairs the real series with the run's, `plots` draws them, and `section` words them."""

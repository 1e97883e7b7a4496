"""The parts of a comparison: variants, what is measured, statistics and the result."""

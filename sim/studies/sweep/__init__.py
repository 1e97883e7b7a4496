"""The parts of a sweep: jobs, workers, and the cache of finished runs."""

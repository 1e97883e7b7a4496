"""Sets a replay beside what its recording says really happened. It only adds to results."""

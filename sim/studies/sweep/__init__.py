"""A sweep makes many runs at once, and keeps each as it ends.

Start with `sweep`. `jobs` describes one run and sends it to a worker, and `workers` has the places
where runs happen. `keys` hashes all that a run depends on, and `cache` keeps it under that key.
"""

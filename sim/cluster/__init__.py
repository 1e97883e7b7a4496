"""The state of one cluster, as columns."""

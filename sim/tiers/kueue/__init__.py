"""Kueue: which jobs may start, and on which flavors."""

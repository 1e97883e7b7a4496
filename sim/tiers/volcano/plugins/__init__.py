"""Volcano's plugins, a file for each."""

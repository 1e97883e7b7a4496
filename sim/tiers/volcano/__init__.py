"""Volcano: a second scheduler, which decides for groups of pods in periodic sessions."""

"""Kubernetes objects as typed values."""

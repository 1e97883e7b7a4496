"""Karmada: how many replicas of a workload each member cluster gets."""

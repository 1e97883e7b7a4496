"""`fit`: whether some workloads fit into a cluster."""

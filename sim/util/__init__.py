"""Small helpers that know nothing of Kubernetes. Each module stands alone."""

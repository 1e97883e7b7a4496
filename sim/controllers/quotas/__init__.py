"""ResourceQuotas, which keep pods from being made.

The store asks `enforcement` about each new pod. The accounts and the retries, which DRA's quotas on
claims use too, are in `sim/engine/api/`.
"""

"""Dynamic Resource Allocation: claims, slices, CEL, the allocator and its plugin."""

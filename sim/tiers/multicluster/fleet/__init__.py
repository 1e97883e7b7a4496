"""Fleet: which member clusters get a full copy of what a placement selects."""

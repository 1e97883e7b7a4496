"""`plan`: the cheapest pool sizes that meet some requirements."""

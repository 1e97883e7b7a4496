"""The names under which a hub writes to the ledger. Saved results hold them too."""

PLACEMENT = "placement"  # This is the subject of a delay.

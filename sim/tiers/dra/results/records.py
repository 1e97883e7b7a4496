"""The names under which DRA writes to the ledger. Saved results hold them too."""

CLASS, MODEL = "device class", "device model"  # These are dimensions of gauges.
CLAIM = "claim"  # This is the subject of a delay.

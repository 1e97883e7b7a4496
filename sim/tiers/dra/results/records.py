"""The names under which DRA writes to the ledger. Saved results hold them too."""

CLASS, MODEL = "device class", "device model"  # These are dimensions of gauges.
# This gauge has what a class cannot hand out, also because other classes hold the same hardware.
TAKEN = "device class taken"
CLAIM = "claim"  # This is the subject of a delay.

"""The names under which Volcano writes to the ledger. Saved results hold them too."""

QUEUE_SHARE = "queue share"  # This is a dimension of gauges.
GANG = "gang"  # This is the subject of a delay.

"""The clock, the object store, random streams and the ledger."""

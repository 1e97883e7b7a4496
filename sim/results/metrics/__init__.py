"""From the ledger to DataFrames."""

"""The Job of `batch.volcano.sh`: its `kind`, and the `controller` that makes its group and pods."""

"""The `schedsim` command: arguments in, one library call, text out."""

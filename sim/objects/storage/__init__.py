"""Persistent storage. Read `kinds`, and then `matching`, which pairs claims with volumes."""

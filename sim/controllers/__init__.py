"""Everything that makes or removes pods."""

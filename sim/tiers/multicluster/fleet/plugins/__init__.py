"""The plugins of Fleet's default profile."""

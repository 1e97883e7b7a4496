"""What a session does, a file for each action."""

"""What a hub sees of its member clusters, and how its objects reach them."""

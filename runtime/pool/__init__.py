"""A pool of replies: stored, retrieved and ranked."""

"""What to say, how sure that is, and what it would gain."""

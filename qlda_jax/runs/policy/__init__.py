"""A trained policy, and what it makes of texts."""

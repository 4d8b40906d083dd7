"""Asks a game what a choice is worth, by replaying episodes with that choice changed."""

"""Code for a game's own process. It imports nothing else of this package."""

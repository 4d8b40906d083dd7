"""Knowledge graphs as games."""

"""Games, and the exact solver for stories."""

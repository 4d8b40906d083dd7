"""Q-functions over text, as pure functions."""

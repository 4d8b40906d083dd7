"""Collection, replay, updates and run directories."""

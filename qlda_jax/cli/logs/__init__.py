"""The commands for logs."""

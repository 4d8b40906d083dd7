"""The `qlda` command."""

"""The host's side of a run: settings, directory, checkpoints, the loop and the loaded policy."""

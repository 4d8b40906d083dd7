"""Stories: their files, their rules and their solver."""

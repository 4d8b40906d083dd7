"""The systems of the tutorial, a folder each."""

"""Which phrases of logged replies are followed by better or worse outcomes."""

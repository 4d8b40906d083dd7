"""A run in words and pictures: its topics, its findings, and the reasons for its choices."""

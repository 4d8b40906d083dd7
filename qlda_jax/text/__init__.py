"""Tokens, vocabularies and texts as sparse rows."""

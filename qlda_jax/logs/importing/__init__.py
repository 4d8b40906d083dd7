"""Turns exported chats and tables into episodes."""

"""Runs on games."""

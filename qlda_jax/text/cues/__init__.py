"""Cues: readable tokens for what a bag of words loses. They hold for words never met."""

"""Experiments on ranking across scenarios."""

"""Ranking across scenarios (Feng et al. 2018): MA-RDPG, its baselines, and a simulated shop."""

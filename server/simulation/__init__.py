"""Simulated hospitals: the real apps and the real gate, on one machine."""

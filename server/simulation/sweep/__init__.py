"""A grid of simulations from one file."""

"""The embedded Flower SuperLink."""

"""A hospital's connection to the coordinator's SuperLink."""

"""A hospital's outbound connection to the SuperLink. It never fetches code."""

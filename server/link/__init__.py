"""Flower's SuperLink, embedded. These calls are internal to Flower, whose version is pinned."""

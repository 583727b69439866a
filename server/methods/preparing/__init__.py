"""Steps before a classifier: functions from a federation and a view to a longer view."""

"""Classifiers: functions from a federation and a prepared view to a predictor."""

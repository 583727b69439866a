"""Methods: plain, deterministic functions from a federation and a view to a predictor."""

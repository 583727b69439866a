"""Data types and mathematics that the coordinator and the sites share. No patient file is read."""

import os

# Flower and the model hub read these at import, and every entry point imports this package first.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"
os.environ["FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

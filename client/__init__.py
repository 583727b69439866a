"""What runs at a hospital."""

import mammofed.common  # noqa: F401  (switches telemetry off before Flower loads)

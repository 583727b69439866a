"""What runs at the coordinator, and the simulator."""

import mammofed.common  # noqa: F401  (switches telemetry off before Flower loads)

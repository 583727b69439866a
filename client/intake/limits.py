"""How much intake accepts. Each limit is checked before the work that it bounds."""

from mammofed.client.intake.records import Unusable

MIB = 1 << 20
MAX_PIXELS = 80_000_000  # twice the largest film scans
MIN_SIDE = 16
MAX_IMAGE_BYTES = 256 * MIB
MAX_FILES = 2_000_000
MAX_TABLE_BYTES = 128 * MIB
MAX_WORKBOOK_BYTES = 256 * MIB  # once unzipped
MAX_ROWS = 1_000_000
MAX_COLUMNS = 1_000
MAX_CELLS = 20_000_000


def check_size(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise Unusable(
            f"It declares {width:,} by {height:,} pixels, over the limit of {MAX_PIXELS:,}:"
            " export it again."
        )
    if min(height, width) < MIN_SIDE:
        raise Unusable(f"It is only {width} by {height} pixels: export it at full size.")


def check_bytes(size: int) -> None:
    if size > MAX_IMAGE_BYTES:
        raise Unusable(
            f"It is over the limit of {MAX_IMAGE_BYTES // MIB} MiB: export a single 2D image."
        )

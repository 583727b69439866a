"""What a study leaves behind besides its model, for the report."""

from collections import defaultdict
from dataclasses import dataclass, field


@dataclass
class Traffic:
    answers: int = 0
    bytes: int = 0
    masked: bool = True


@dataclass(frozen=True)
class Table:
    """A method's explanation of its model. Cells are shown as text."""

    title: str
    columns: tuple[str, ...]
    rows: list[tuple[str | float, ...]]


@dataclass
class Trace:
    curves: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    tables: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # By site, then by kind of query.
    traffic: dict[str, dict[str, Traffic]] = field(default_factory=lambda: defaultdict(dict))

    def plot(self, curve: str, value: float) -> None:
        self.curves[curve].append(float(value))

    def received(self, site: str, kind: str, size: int, masked: bool) -> None:
        traffic = self.traffic[site].setdefault(kind, Traffic())
        traffic.answers += 1
        traffic.bytes += size
        traffic.masked &= masked

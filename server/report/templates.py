"""The Jinja environment of every page. It escapes whatever a template does not write itself."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined


def fill(template: str, **values: Any) -> str:
    pages = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
    )
    pages.filters |= {
        "percent": "{:.0%}".format,
        "shown": "{:,}".format,
        "signed": _signed,
        "duration": _duration,
        "heat": _heat,
    }
    return pages.get_template(template).render(values)


def _signed(value: float, digits: int = 2) -> str:
    """An interval's end keeps its sign however small it is, since the verdict rests on that."""
    if abs(value) < 1e-9:
        return "0"
    return f"{value:+.{digits}f}".replace("-", "\N{MINUS SIGN}")


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:,.0f} min"


def _heat(auc: float) -> str:
    """A cell's colour, on one scale for every report: pale at chance."""
    return f"background: hsl({211 if auc >= 0.5 else 24} 80% {98 - 92 * abs(auc - 0.5):.0f}%)"

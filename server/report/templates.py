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
    return f"{value:+z.{digits}f}".replace("-", "\N{MINUS SIGN}")


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:,.0f} min"


def _heat(auc: float) -> str:
    """A cell's colours, on one scale for every report: pale at chance."""
    depth = abs(auc - 0.5) * 2
    hue, ink = (211 if auc >= 0.5 else 24), ("#fff" if depth > 0.66 else "#000")
    return f"background: hsl({hue} 68% {97 - 72 * depth:.0f}%); color: {ink}"

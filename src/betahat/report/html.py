"""Templates, in which every value is escaped."""

from __future__ import annotations

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from betahat.report.text import printable

_TEMPLATES = Environment(
    loader=PackageLoader("betahat.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["printable"] = printable


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)

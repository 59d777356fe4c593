"""Self-contained HTML and SVG. The templates escape every value, so users' text stays text."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from padless.system.tables import printable

_TEMPLATES = Environment(
    loader=PackageLoader(__name__.partition(".")[0], "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: printable(value) if type(value) is str else value,
)


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)

"""Rendering the Jinja templates of the HTML and SVG reports."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from padless.system.tables import printable

# Every value is escaped, so that text from a user's data can't inject markup.
_TEMPLATES = Environment(
    loader=PackageLoader(__name__.partition(".")[0], "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: printable(value) if type(value) is str else value,
)


def render(template: str, **values: Any) -> str:
    """Return the rendered template. `template` is a path relative to the package's folder."""
    return _TEMPLATES.get_template(template).render(values)

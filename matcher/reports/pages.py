"""Templates to HTML. Every value is escaped."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from matcher.runtime.outputs import write_outputs
from matcher.runtime.text.messages import well_formed

STYLES = Path(__file__).with_name("styles")


def percent(share: float) -> str:
    """A share as a whole percentage, which reads 0% or 100% only if it is exactly that."""
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def percent_down(share: float) -> str:
    """For a share that is held against a limit, which it must not seem to reach. The console rounds so too."""
    return "<1%" if 0 < share < 0.01 else f"{int(100 * share + 1e-9)}%"


_templates = Environment(
    loader=FileSystemLoader([Path(__file__).with_name("templates"), STYLES]),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
)
_templates.filters |= {"percent": percent, "percent_down": percent_down, "thousands": "{:,}".format}


def render(template: str, **values: Any) -> str:
    """The HTML of a file in `templates`, filled with `values`."""
    return well_formed(_templates.get_template(template).render(**values))


def write_page(path: Path, template: str, **values: Any) -> None:
    """`render` into the file `path`, which has passed `check_page`."""
    write_outputs({path: render(template, **values).encode()})

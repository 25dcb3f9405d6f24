"""Templates to files. Every value is escaped."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from matcher.runtime.errors import InputError
from matcher.runtime.text.messages import well_formed

_templates = Environment(
    loader=PackageLoader("matcher.reports"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)


def write_page(path: Path, template: str, **values: Any) -> None:
    if path.suffix.lower() in (".png", ".jpg", ".jpeg", ".svg", ".pdf", ".json", ".jsonl", ".csv"):
        raise InputError(f"this writes an HTML page; name the file {path.with_suffix('.html')}")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(well_formed(_templates.get_template(template).render(**values)), encoding="utf-8")

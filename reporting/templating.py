"""The HTML templates, with the filters that they use. Every value is escaped."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from . import cells, described, figure_texts

if TYPE_CHECKING:
    from jinja2 import Environment, Template

TEMPLATES = Path(__file__).parent / "templates"


def template(name: str) -> "Template":
    return _environment().get_template(name)


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.globals.update(cells=cells, described=described)
    environment.filters.update(
        number=figure_texts.number,
        percent=figure_texts.percent,
        score=figure_texts.score,
        counted=figure_texts.counted,
        listed=figure_texts.listed,
        shortened=figure_texts.shortened,
        told_apart=figure_texts.told_apart,
        setting_texts=figure_texts.setting_texts,
        grouped="{:,}".format,
    )
    return environment

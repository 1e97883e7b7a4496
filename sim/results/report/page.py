"""Renders a finding and its chapters as HTML, with the files in `templates/`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from sim.results.blocks import Chapter, Note, Table
from sim.util.text import printable

if TYPE_CHECKING:
    import jinja2


def page(finding: Note, chapters: Sequence[Chapter]) -> str:
    """Render a whole document that needs no other file."""
    contents = sum(bool(chapter.title) for chapter in chapters) > 1
    template = _templates().get_template("page.html")
    return template.render(finding=finding, chapters=chapters, contents=contents)


def fragment(finding: Note, chapters: Sequence[Chapter]) -> str:
    """Render HTML for a notebook's cell. Its styles apply to nothing outside it."""
    template = _templates().get_template("body.html")
    return template.render(finding=finding, chapters=chapters, contents=False)


@cache
def _templates() -> jinja2.Environment:
    import jinja2  # A run that writes no page should not wait for it.

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sim.results.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=printable,
    )
    environment.tests["note"] = lambda block: isinstance(block, Note)
    environment.tests["table"] = lambda block: isinstance(block, Table)
    return environment

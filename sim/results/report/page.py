"""The shell of every HTML page: a finding, then sections of text, tables and pictures."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Literal, NamedTuple

import jinja2

from sim.results.report.findings import Table
from sim.util.text import printable

if TYPE_CHECKING:
    from sim.results.report.style import Plot

Tone = Literal["plain", "good", "bad", "warning", "quiet"]


class Note(NamedTuple):
    text: str
    tone: Tone = "plain"


class Picture(NamedTuple):
    source: str
    description: str

    @classmethod
    def of(cls, plot: Plot, description: str) -> Picture:
        # As an image, SVG runs no script and loads nothing, and its ids cannot clash.
        data = base64.b64encode(plot.render("svg")).decode()
        return cls(f"data:image/svg+xml;base64,{data}", description)


Block = Note | Table | Picture


class Section(NamedTuple):
    title: str  # none for the opening
    blocks: Sequence[Block]


def page(finding: Note, sections: Sequence[Section]) -> str:
    """A whole document that needs no other file."""
    return _templates().get_template("page.html").render(finding=finding, sections=sections)


def fragment(finding: Note, sections: Sequence[Section]) -> str:
    """For a notebook's cell. Its styles apply to nothing outside it."""
    return _templates().get_template("body.html").render(finding=finding, sections=sections)


@cache
def _templates() -> jinja2.Environment:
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

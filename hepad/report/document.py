"""A PDF document as a sequence of blocks, which Typst lays out with the template `document.typ`.

Every string is passed to the template as data, so a user's text is never read as markup.
"""

import io
import json
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import typst
from matplotlib.figure import Figure

from hepad.core.files import write_atomically
from hepad.report.figures import (
    FONT_DIRECTORIES,
    FONTS,
    RED,
    TEXT_WIDTH,
    escape_control_characters,
    use_report_style,
)

_TEMPLATE = Path(__file__).with_suffix(".typ")
_NUMBER = re.compile(
    r"[≥≤]?\s?[-+\N{MINUS SIGN}]?[\d.,]+(e[-+]?\d+)?[%\N{GREEK SMALL LETTER SIGMA}]?(\s[±≤>]\s\S+)?"
)


@dataclass(frozen=True)
class Heading:
    """The title (level 1), or the heading of a section (2) or a subsection (3)."""

    text: str
    level: int = 2
    is_highlighted: bool = False


@dataclass(frozen=True)
class Paragraph:
    """Running text. Before a table or a plot, it stays on the page where that starts."""

    text: str
    style: Literal["body", "note", "warning"] = "body"


@dataclass(frozen=True)
class Table:
    """A table whose cells wrap, and which continues on further pages. Numbers are aligned right."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    highlighted_rows: Collection[int] = ()  # indices into `rows`


@dataclass(frozen=True)
class Plot:
    """A figure from `create_figure`, embedded as vector graphics. It is numbered if it has a caption."""

    figure: Figure
    caption: str = ""


@dataclass(frozen=True)
class PageBreak:
    """The next block starts a page."""


type Block = Heading | Paragraph | Table | Plot | PageBreak


def write_pdf(blocks: Iterable[Block], path: Path, label: str = "") -> None:
    """Write `blocks` to the PDF file `path`, with `label` and the page number in the footer of each page.

    Pass a generator, so that its figures are created in the reports' style.
    """
    with use_report_style():
        content = [{"kind": type(block).__name__} | _serialise_block(block) for block in blocks]
    report = {
        "label": label,
        "blocks": content,
        "fonts": FONTS,
        "text_width": TEXT_WIDTH,
        "warning_colour": RED,
    }
    # A file name that is not valid UTF-8 holds surrogates, which JSON cannot carry.
    data = json.dumps(_escape_strings(report), ensure_ascii=False).encode(errors="replace").decode()
    fonts = typst.Fonts(include_system_fonts=False, font_paths=list(FONT_DIRECTORIES))
    compiler = typst.Compiler(_TEMPLATE, font_paths=fonts, sys_inputs={"report": data})
    with write_atomically(path) as temporary_path:
        compiler.compile(output=temporary_path, format="pdf", pdf_tags=False)


def _escape_strings(value: Any) -> Any:
    """Return `value` with `escape_control_characters` applied to each string in it, at any depth."""
    match value:
        case str():
            return escape_control_characters(value)
        case list():
            return list(map(_escape_strings, value))
        case dict():
            return {key: _escape_strings(entry) for key, entry in value.items()}
    return value


def _serialise_block(block: Block) -> dict[str, Any]:
    match block:
        case Plot():
            svg = io.StringIO()
            block.figure.savefig(svg, format="svg", metadata={"Date": None})
            return {"svg": svg.getvalue(), "caption": block.caption}
        case Table():
            rows = [[str(cell) for _, cell in zip(block.header, row, strict=True)] for row in block.rows]
            return {
                "header": list(block.header),
                "rows": rows,
                "highlighted_rows": list(block.highlighted_rows),
                "is_numeric": [
                    all(row[index] in ("", "\N{EN DASH}") or _NUMBER.fullmatch(row[index]) for row in rows)
                    for index in range(len(block.header))
                ],
            }
        case _:
            return vars(block)

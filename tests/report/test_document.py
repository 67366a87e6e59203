"""The layout of a document: pagination, the footer, and users' text."""

import pytest
from commands import read_pages

from hepad.report.document import Heading, PageBreak, Paragraph, Plot, Table, write_pdf
from hepad.report.figures import create_figure, escape_math

MARKUP = r'{x} at 5% of $\alpha$ #import "x" *y* <b> & @z'


def test_markup_stays_text_in_every_block(tmp_path):
    def describe_markup():
        figure, (axes,) = create_figure()
        axes.set_xlabel(escape_math(MARKUP))
        yield from (Heading(MARKUP), Paragraph(MARKUP), Table([MARKUP], [[MARKUP]]), Plot(figure, MARKUP))

    write_pdf(describe_markup(), tmp_path / "markup.pdf", MARKUP)
    (page,) = read_pages(tmp_path / "markup.pdf")
    assert page.count(MARKUP) == 7


def test_a_long_table_continues_with_its_header_and_the_footer(tmp_path):
    table = Table(("Name", "Count"), [(f"row{index}", index) for index in range(150)])
    write_pdf([table, PageBreak(), PageBreak()], tmp_path / "table.pdf", "SIMULATED DATA: box")
    pages = read_pages(tmp_path / "table.pdf")
    assert len(pages) > 1
    for number, page in enumerate(pages, 1):
        assert page.startswith("Name Count")
        assert f"SIMULATED DATA: box hepad, page {number} of {len(pages)}" in page
    assert all(f"row{index} {index} " in " ".join(pages) for index in range(150))


def test_a_word_wider_than_the_page_is_wrapped(tmp_path):
    write_pdf([Table(["Path"], [["directory/" * 40]]), Paragraph("caf\udce9.h5")], tmp_path / "path.pdf")
    (page,) = read_pages(tmp_path / "path.pdf")
    assert "directory/" * 40 not in page
    assert "directory/" * 40 in page.replace(" ", "")
    assert "caf?.h5" in page


@pytest.mark.filterwarnings("error:Glyph")
@pytest.mark.parametrize(("label", "expected"), [("a\x01b\x1b", r"a\x01b\x1b"), ("质量の분포", "质量の분포")])
def test_control_characters_and_cjk_stay_text_in_every_block(tmp_path, label, expected):
    def build_blocks():
        figure, (axes,) = create_figure()
        axes.set_xlabel(escape_math(label))
        axes.plot([], label=escape_math(label))
        axes.legend()
        yield from (Heading(label), Paragraph(label), Table([label], [[label]]), Plot(figure, label))

    write_pdf(build_blocks(), tmp_path / "label.pdf", label)
    (page,) = read_pages(tmp_path / "label.pdf")
    assert page.count(expected) == 8

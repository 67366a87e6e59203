"""What the pages of the unblinding and of the summary say."""

from dataclasses import replace

import numpy as np
import pytest
from blind_records import NO_MOMENTA, freeze_hunt, make_spectrum_table, run_quick_hunt
from commands import ROOT, read_pages
from toy import MASS, make_toy_features, make_toy_table

from hepad.core.files import load_record
from hepad.report.document import write_pdf
from hepad.report.unblinding import build_summary_report, build_unblinding_report
from hepad.stats.estimates import format_estimate
from hepad.unblinding.openings import read_openings
from hepad.unblinding.record import BlindResult
from hepad.unblinding.robustness import Rerun
from hepad.unblinding.truth import compare_with_truth

RELEASED = ROOT / "tests" / "regression" / "format_1"


@pytest.fixture
def render_blocks(tmp_path):
    def render_pages(blocks):
        write_pdf(blocks, tmp_path / "report.pdf")
        return read_pages(tmp_path / "report.pdf")

    return render_pages


@pytest.fixture(scope="module")
def jets():
    """The record and the truth of a dijet excess in a table without momenta."""
    hunt, dataset, analysis, settings = run_quick_hunt(make_toy_features(12_000, 1000)[NO_MOMENTA])
    blind, labels = (
        freeze_hunt(hunt, dataset, analysis, settings),
        make_toy_table(12_000, 1000)["label"].to_numpy(),
    )
    return blind, compare_with_truth(blind, dataset, analysis, labels, {"mass": MASS})


@pytest.fixture(scope="module")
def spectrum():
    return freeze_hunt(*run_quick_hunt(make_spectrum_table(3.1, 600), mass="m", resolution=0.01))


def test_the_first_page_has_the_answers_the_truth_and_the_limitations(jets, render_blocks):
    blind, truth = jets
    pages = render_blocks(build_unblinding_report(blind, [], truth, []))
    answer, pull = blind.findings.measurement.answer, truth.comparisons["mass"].pull
    assert f"Resonance mass [GeV] {format_estimate(answer['mass'])} 3,800 {pull:+.1f}" in pages[0]
    assert f"Signal events {format_estimate(answer['signal_events'])} 1,000" in pages[0]
    assert "Outside the validated range" in pages[0]
    assert "no jet momenta" in pages[0]
    text = " ".join(pages)
    assert "1,000 events are signal of kind 1" in text
    assert "signal-like events" not in text
    assert "angular cut" not in text


def test_a_table_without_jets_has_no_jets_and_no_unit(spectrum, render_blocks):
    rerun = Rerun("the first half of the events", "inclusive", reason="too few events")
    pages = render_blocks(build_unblinding_report(spectrum, [rerun], None, []))
    assert "Resonance mass 3.1" in pages[0] or "Resonance mass 3.09" in pages[0]
    assert "blind part alone" in pages[0]
    text = " ".join(pages)
    assert "With the first half of the events: too few events" in text
    assert not any(word in text for word in ("GeV", "jet", "13000"))


def test_a_released_record_lists_its_events_and_explains_its_checksums(render_blocks):
    blind = load_record(BlindResult, RELEASED / "records" / "blind.json")
    openings = read_openings(RELEASED / "hunt" / "openings.jsonl")
    later = replace(blind, seal=replace(blind.seal, data="a", config="b", code="c", scheme=2))
    pages = render_blocks(build_unblinding_report(later, [], None, openings))
    assert "NOT BLIND: the code changed" in pages[0]
    text = " ".join(pages)
    assert "cannot be compared" in text
    assert "Circles are jets" not in text
    assert f"{blind.displays[0].event} 1 {np.round(blind.displays[0].jets[0, 0]):.0f}" in text


def test_the_summary_has_each_answer_in_its_precision(jets, spectrum, render_blocks):
    (page,) = render_blocks(build_summary_report([(jets[0], True), (spectrum, False)]))
    assert page.count("NOT BLIND") == 1
    for blind in (jets[0], spectrum):
        assert all(
            format_estimate(estimate) in page for estimate in blind.findings.measurement.answer.values()
        )
    assert "no jet momenta" in page

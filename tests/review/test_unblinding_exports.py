import zipfile
from dataclasses import replace

import pyhf
import pytest
import uproot
from commands import ROOT, read_json
from hepdata_validator.full_submission_validator import FullSubmissionValidator
from hunts import run_hunt
from scipy import special
from toy import make_toy_table

from hepad.core.files import load_record
from hepad.unblinding.exports import write_hepdata, write_histograms, write_workspace
from hepad.unblinding.record import BlindResult


@pytest.mark.parametrize("kind", ["jets", "table"])
def test_the_exports_hold_the_leading_excess(kind, make_mass_table, tmp_path):
    if kind == "jets":
        hunt = run_hunt(make_toy_table(3000, 22).drop(columns="label"), "scan")
    else:
        hunt = run_hunt(make_mass_table(20_000, 300), "inclusive", mass="M", resolution=0.02)
    stored = load_record(BlindResult, ROOT / "tests" / "regression" / "format_1" / "records" / "blind.json")
    blind, summary = replace(stored, hunt=hunt), hunt.summary()
    write_workspace(blind, tmp_path / "workspace.json")
    space = pyhf.Workspace(read_json(tmp_path / "workspace.json"))
    p_value = pyhf.infer.hypotest(0, space.data(space.model()), space.model(), test_stat="q0")
    assert 5 < summary["local_z"] < 9
    assert -special.ndtri(float(p_value)) == pytest.approx(summary["local_z"], abs=1)

    write_histograms(blind, tmp_path / "histograms.root")
    with uproot.open(tmp_path / "histograms.root") as file:
        counts, edges = file["{method}_{channel}/observed".format_map(summary)].to_numpy()
    assert counts[slice(*edges.searchsorted(summary["window"]))].sum() == summary["observed"]
    write_hepdata(blind, tmp_path / "hepdata.zip")
    zipfile.ZipFile(tmp_path / "hepdata.zip").extractall(tmp_path / "hepdata")
    validator = FullSubmissionValidator()
    assert validator.validate(directory=str(tmp_path / "hepdata")), validator.get_messages()

import pytest
from click.testing import CliRunner

from hepad.cli import main


def run_simulation(process, output):
    return CliRunner().invoke(main, ["simulate", process, "-o", str(output), "--cores", "1"])


@pytest.mark.parametrize("has_events", [False, True])
def test_a_foreign_masterkey_is_not_overwritten(tmp_path, has_events):
    (tmp_path / "box.masterkey").write_text("1.0\n0.0\n")
    if has_events:
        (tmp_path / "box.h5").write_text("the user's events")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run_simulation("qcd:2", tmp_path / "box.h5")
    assert result.exit_code == 1
    assert "box.masterkey: this file would be overwritten" in result.output
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_rerun_replaces_its_masterkey_unless_that_was_edited(tmp_path):
    masterkey = tmp_path / "box.masterkey"
    assert run_simulation("qcd:2", tmp_path / "box.h5").exit_code == 0
    assert run_simulation("kk_dijet:1:4200", tmp_path / "box.h5").exit_code == 0
    assert masterkey.read_text() == "1.0\n"
    assert run_simulation("qcd:2", tmp_path / "box.hdf5").exit_code == 1  # the masterkey belongs to box.h5
    masterkey.write_text("2.0\n")
    assert run_simulation("qcd:2", tmp_path / "box.h5").exit_code == 1
    assert masterkey.read_text() == "2.0\n"


@pytest.mark.parametrize(
    ("name", "cause"), [("box.masterkey", "overwrite the events"), ("", "is a directory")]
)
def test_an_unusable_output_is_rejected(tmp_path, name, cause):
    assert cause in run_simulation("qcd:2", tmp_path / name).output
    assert not any(tmp_path.iterdir())

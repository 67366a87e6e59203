"""Finished hunts of commits 4f4c91c and 0277667 keep their results, whatever the present statistics are."""

import json
import shutil
from pathlib import Path

import pytest
from commands import invoke_hepad, read_json
from toy import make_toy_table

import hepad
from hepad.core.errors import InputError
from hepad.core.files import load_record, save_record, to_dict
from hepad.migration.records import migrate_record
from hepad.search.hunt import Hunt
from hepad.unblinding.record import BlindResult

FIRST, SECOND = (Path(__file__).with_name(name) for name in ("format_1", "commit_0277667"))
CACHE = Path("work/results/work/hunt")


def copy_hunt(stored, tmp_path):
    """Return a copy of the hunt in `stored`, which refers to its input by an absolute path."""
    directory = shutil.copytree(stored / "hunt", tmp_path / "hunt")
    if stored == FIRST:
        shutil.copytree(stored / "records", directory / CACHE)
        (directory / CACHE / "events").mkdir()
        shutil.copy(stored / "box.parquet", directory / CACHE / "events" / "0.parquet")
        (directory / CACHE / "events" / "0.labels.parquet").touch()
    config = read_json(directory / "work" / "hunt.json")
    config["datasets"]["hunt"]["files"] = [str(stored / "box.parquet")]
    for name in ("hunt.json", "config.json"):
        (directory / "work" / name).write_text(json.dumps(config))
    return directory


def assert_contains(actual, expected):
    """Assert that `actual` has every entry of the JSON value `expected`, at any depth."""
    if isinstance(expected, dict):
        for key in expected.keys() - {"format_version"}:
            assert_contains(actual[key], expected[key])
    elif isinstance(expected, list | tuple):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item)
    else:
        assert actual == (
            pytest.approx(expected, rel=1e-9, abs=0) if isinstance(expected, float) else expected
        )


@pytest.fixture
def without_combination(monkeypatch):
    """Make every use of the present corrections for trials fail."""
    for name in ("combine_channels", "combine_methods", "list_excesses"):
        for module in ("verdict", "findings"):
            monkeypatch.setattr(f"hepad.search.{module}.{name}", None)


@pytest.mark.parametrize("stored", [FIRST, SECOND], ids=lambda path: path.name)
@pytest.mark.usefixtures("without_combination")
def test_a_released_hunt_keeps_its_summary_and_versions(stored, tmp_path):
    directory = copy_hunt(stored, tmp_path)
    result = hepad.load_result(directory)
    save_record(result, tmp_path / "record.json")
    blind = load_record(BlindResult, directory / CACHE / "blind.json")
    for hunt in (result, load_record(Hunt, tmp_path / "record.json"), blind.hunt):
        assert_contains(hunt.summary(), read_json(directory / "result.json"))
        assert hunt.versions == read_json(directory / CACHE / "blind.json")["hunt"]["versions"]
    assert_contains(result.settings, blind.hunt.settings)
    (directory / CACHE / "blind.json").unlink()
    assert hepad.load_result(directory).versions == {"hepad": "0.1.0"}


def test_no_key_of_a_migrated_record_is_dropped():
    """Validation ignores an unknown key, so a renamed field with a default would otherwise lose its value."""
    path = SECOND / "hunt" / CACHE / "blind.json"
    assert_contains(to_dict(load_record(BlindResult, path)), migrate_record(read_json(path)))


def test_a_released_hunt_keeps_its_fits(tmp_path):
    fits = {
        f"{result.method} {channel.channel} {index}": test.hunt.spectrum.expected
        for result in hepad.load_result(copy_hunt(SECOND, tmp_path)).results
        for channel in result.channels
        for index, test in enumerate(channel.tests)
    }
    for name, expected in read_json(SECOND / "fits.json").items():
        assert fits[name] == pytest.approx(expected, rel=1e-4, abs=1e-3)


def test_a_released_hunt_is_unblinded_without_being_repeated(tmp_path):
    directory = copy_hunt(SECOND, tmp_path)
    unchanged = [directory / "result.json", directory / CACHE / "events" / "0.parquet"]
    timestamps = [path.stat().st_mtime_ns for path in unchanged]
    output = invoke_hepad("unblind", directory, "--masterkey", SECOND / "key.txt")
    assert "NOT BLIND: the code changed" in output
    assert [path.stat().st_mtime_ns for path in unchanged] == timestamps
    assert not list(directory.rglob("test_*.log"))
    summary, unblinding = read_json(directory / "result.json"), read_json(directory / "unblinding.json")
    assert_contains(hepad.load_result(directory).summary(), summary)
    assert_contains(unblinding, {key: summary[key] for key in summary.keys() - {"notes"}})
    assert unblinding["openings"] == 2
    for name, answer in read_json(SECOND / "hunt" / "unblinding.json")["answer"].items():
        assert unblinding["answer"][name]["value"] == pytest.approx(answer["value"], abs=answer["error"])


def test_a_released_hunt_gives_limits_and_a_confirmation(tmp_path):
    directory = copy_hunt(SECOND, tmp_path)
    third_jet = {f"jet3_{name}": 0.0 for name in ("pt", "eta", "phi", "mass", "tau1", "tau2", "nconst")}
    signal = make_toy_table(0, 300, seed=8).assign(**third_jet)
    events = make_toy_table(2500, 80, seed=9).assign(**third_jet)
    result = hepad.load_result(directory)
    assert hepad.limits(result, {"toy": signal}).summary()["signals"]["toy"]["observed"] > 40
    confirmation = hepad.confirm(result, events).summary()
    assert confirmation["window"] == list(result.finding.test.hunt.bump.window)
    assert confirmation["local_z"] > 3
    assert confirmation["first_sample"]["global_z"] == pytest.approx(result.finding.global_p.z)


def test_a_hunt_whose_records_are_lost_does_not_load(tmp_path):
    directory = copy_hunt(SECOND, tmp_path)
    (directory / CACHE / "pae.result.json").unlink()
    with pytest.raises(InputError, match="are lost"):
        hepad.load_result(directory)

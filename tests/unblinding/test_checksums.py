"""What the checksums of an analysis cover, and the records that release 0.1.0 stored."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from commands import ROOT
from toy import make_toy_table

from hepad.config import DatasetSettings, HuntConfig
from hepad.core.files import load_record
from hepad.loading import extract_dataset, prepare_hunt
from hepad.unblinding.checksums import compute_checksums
from hepad.unblinding.openings import list_changes, log_opening, read_openings
from hepad.unblinding.record import BlindResult

RELEASED = ROOT / "tests" / "regression" / "format_1"
TABLE = make_toy_table(400).assign(jet1_ring3=np.linspace(0, 1, 400), jet2_ring3=0.5)


def write_parts(table, directory, part_count=1):
    directory.mkdir()
    paths = [directory / f"{index}.parquet" for index in range(part_count)]
    for path, rows in zip(paths, np.array_split(np.arange(len(table)), part_count), strict=True):
        table.iloc[rows].to_parquet(path, index=False)
    return paths


def compute_file_checksums(files, seed=0, **values):
    settings, config = DatasetSettings(files=files, **values), HuntConfig(seed=seed)
    events, reference = (
        extract_dataset(paths, settings, 1) if paths else None
        for paths in (settings.files, settings.reference)
    )
    dataset = prepare_hunt(events, reference, config, settings, "toy")[0]
    return compute_checksums(dataset, settings.describe_hunt(config), settings.list_frozen_models())


def test_moving_and_splitting_files_changes_no_checksum(tmp_path):
    first, second = (
        compute_file_checksums(
            write_parts(TABLE, tmp_path / f"events_{count}", count),
            reference=write_parts(TABLE[::-1], tmp_path / f"reference_{count}", count),
            frozen=shutil.copytree(RELEASED / "hunt" / "models", tmp_path / f"models_{count}"),
        )
        for count in (1, 3)
    )
    assert first == second


@pytest.mark.parametrize("sample", ["files", "reference"])
@pytest.mark.parametrize("column", ["jet1_ring3", "jet2_tau2", "jet1_pt"])
def test_one_changed_value_changes_the_data_checksum(tmp_path, sample, column):
    changed = TABLE.copy()
    changed.loc[7, column] *= 1.001
    paths = dict.fromkeys(("files", "reference"), write_parts(TABLE, tmp_path / "original"))
    original = compute_file_checksums(**paths)
    later = compute_file_checksums(**paths | {sample: write_parts(changed, tmp_path / "changed")})
    assert later.data != original.data
    assert later.config == original.config


def test_a_setting_or_a_frozen_model_changes_only_the_config_checksum(tmp_path):
    files = write_parts(TABLE, tmp_path / "events")
    models = shutil.copytree(RELEASED / "hunt" / "models", tmp_path / "models")
    variants = [
        compute_file_checksums(files, **values) for values in ({}, {"seed": 1}, {"select": "mjj > 3000"})
    ]
    for suffix in (b"", b" "):
        with (models / "gan_ae.safetensors").open("ab") as file:
            file.write(suffix)
        variants.append(compute_file_checksums(files, frozen=models))
    assert len({checksums.config for checksums in variants}) == len(variants)
    assert len({checksums.data for checksums in variants}) == 1


def test_a_released_log_shows_only_that_the_code_changed(tmp_path):
    log = tmp_path / "openings.jsonl"
    shutil.copy(RELEASED / "hunt" / "openings.jsonl", log)
    checksums = compute_file_checksums([RELEASED / "box.parquet"])
    assert list_changes(read_openings(log), checksums) == ["code"]
    log_opening(log, [], checksums, {})
    assert list_changes(read_openings(log), checksums) == ["code"]
    assert list_changes(read_openings(log), replace(checksums, data="other")) == ["data", "code"]


def test_a_released_blind_record_loads():
    blind = load_record(BlindResult, RELEASED / "records" / "blind.json")
    (opening,) = read_openings(RELEASED / "hunt" / "openings.jsonl")
    summary = blind.summarise_findings()
    assert summary["answer"] == opening.answer
    assert summary["hashes"] == opening.seal.by_part
    assert list_changes([opening], blind.seal) == []

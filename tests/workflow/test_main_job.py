"""The command of the README, on the default config, with Black Box 1 served from loopback."""

import hashlib
import os
import re

import h5py
import pytest
from commands import read_json, read_pages, run_snakemake
from http_server import Fault, get_url_path, serve_files
from toy import MASS, make_toy_particles, make_toy_table, to_padded_rows

from hepad.data.catalogue import CATALOGUE

BOX, TARGET = CATALOGUE["bb1"].files[0], "results/bb1_bumphunt.pdf"
INTERRUPTION_OFFSET = 1_234_567


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / BOX.name
    with h5py.File(path, "w") as file:
        file["events"] = to_padded_rows(make_toy_particles(make_toy_table(5000, 150)))
    with serve_files({get_url_path(BOX): path.read_bytes()}) as server:
        yield server


@pytest.fixture(scope="module")
def finished(server, tmp_path_factory):
    directory, config = tmp_path_factory.mktemp("clone"), {"source": server.url}
    checksum_error = run_snakemake(directory, config, "--cores", 8, TARGET, ok=False)
    config["checksums"] = {BOX.name: hashlib.md5(server.files[get_url_path(BOX)]).hexdigest()}
    server.requests.clear()
    server.faults += [Fault(429, retry_after="1"), Fault(body_bytes=INTERRUPTION_OFFSET)]
    run_snakemake(directory, config, "--cores", 8, TARGET)
    return directory, config, checksum_error


def test_the_download_survives_a_rate_limit_and_resumes_where_it_was_interrupted(server, finished):
    assert server.requests == [(429, None), (200, None), (206, INTERRUPTION_OFFSET)]


def list_planned_jobs(finished, changes, target=TARGET):
    directory, config, _ = finished
    output = run_snakemake(directory, config | changes, "--cores", 8, "--dry-run", target)
    return sorted(re.findall(r"^Job \d+: (.*)", output, re.MULTILINE))


def test_download_checksum_and_pdf(finished):
    directory, _, checksum_error = finished
    assert "wrong checksum" in checksum_error
    result = read_json(directory / "results" / "bb1_result.json")
    assert result["verdict"] == "discovery"
    assert result["window"][0] < MASS < result["window"][1]
    assert list(result["methods"]) == ["inclusive", "gan_ae", "pae", "scan"]
    assert result["global_p"] > result["methods"]["scan"]["global_p"] >= result["local_p"]
    assert "Discovery:" in read_pages(directory / TARGET)[0]


def test_a_second_run_does_nothing(finished):
    assert list_planned_jobs(finished, {}) == []


def test_a_new_cut_retrains_nothing(finished):
    jobs = list_planned_jobs(finished, {"search": {"percentiles": [95]}})
    assert jobs == [
        "Combining the methods",
        "Testing gan_ae",
        "Testing inclusive",
        "Testing pae",
        "Writing the report",
    ]


def test_a_new_model_setting_reruns_that_model_alone(finished):
    jobs = list_planned_jobs(finished, {"models": {"pae": {"latent": 4}}})
    assert jobs == ["Combining the methods", "Testing pae", "Training pae", "Writing the report"]


def test_only_unblinding_takes_the_masterkey(finished):
    directory, config, _ = finished
    blind = ["bumphunt.pdf", "validation.pdf", "performance.pdf", "calibration.pdf", "hepdata.zip"]
    targets = ["results/summary.pdf", *(f"results/bb1_{name}" for name in blind)]
    assert "masterkey" not in run_snakemake(
        directory, config | {"summary": ["bb1"]}, "--dry-run", "--forceall", *targets
    )
    assert "masterkey" in run_snakemake(directory, config, "--dry-run", "results/bb1_unblinding.pdf")


def test_the_validation_report_shows_no_excess(finished):
    directory, config, _ = finished
    run_snakemake(directory, config, "--cores", 2, "results/bb1_validation.pdf")
    text, result = (
        " ".join(read_pages(directory / "results" / "bb1_validation.pdf")),
        read_json(directory / "results" / "bb1_result.json"),
    )
    assert "pyBumpHunter" in text
    assert not any(
        word in text.lower() for word in ("discovery", "prong", f"{result['window'][0]:.0f}\N{EN DASH}")
    )


@pytest.mark.parametrize(
    ("config", "message"),
    [({"sead": 1}, "config: sead: unknown key"), ({"folds": 1}, "config: folds: Input should be greater")],
)
def test_a_bad_config_is_one_line_before_any_job(tmp_path, config, message):
    output = run_snakemake(tmp_path, config, "--cores", 1, TARGET, ok=False)
    assert message in output
    assert "Traceback" not in output
    assert not (tmp_path / "results").exists()


def test_replacing_a_catalogue_file_by_an_older_one_reruns_the_hunt(finished):
    path = finished[0] / "data" / BOX.name
    status = path.stat()
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns - 10**12))
    try:
        assert "Reading the events of bb1" in list_planned_jobs(finished, {})
    finally:
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

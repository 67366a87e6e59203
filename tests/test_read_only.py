"""Commands on a read-only installation, for a user without a writable home."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import ROOT, TEST_CONFIG, read_json
from toy import make_toy_particles, make_toy_table, to_padded_rows

from hepad.core.cache import ensure_writable_cache

# File permissions restrict root only once it has dropped its capabilities.
UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.getuid() == 0 else []


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    """A directory with a read-only `site` and `home`, and a writable `tmp` and `work`."""
    if UNPRIVILEGED and not shutil.which("setpriv"):
        pytest.skip("root needs setpriv to drop its capabilities")
    root = tmp_path_factory.mktemp("sandbox")
    shutil.copytree(ROOT / "hepad", root / "site" / "hepad", ignore=shutil.ignore_patterns("__pycache__"))
    for directory in ("home", "tmp", "work"):
        (root / directory).mkdir()
    for path in (root / "home", *root.glob("site/**")):
        path.chmod(0o555)
    return root


def run_hepad(sandbox, *arguments):
    directories = {"HOME": "home", "TMPDIR": "tmp", "PYTHONPATH": "site"}
    variables = {"PATH": os.environ["PATH"], "NUMBA_OPT": "0"}  # unoptimised kernels compile sooner
    process = subprocess.run(
        [*UNPRIVILEGED, sys.executable, "-m", "hepad", *arguments],
        cwd=sandbox / "work",
        env={key: str(sandbox / name) for key, name in directories.items()} | variables,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    assert not any((sandbox / "home").iterdir())
    assert not any(sandbox.glob("site/**/__pycache__"))


def test_bumphunt_caches_its_kernels_in_the_temporary_directory(sandbox):
    rows = "".join(f"{index},{index + 1},{150 if index == 4 else 100},100\n" for index in range(10))
    (sandbox / "work" / "spectrum.csv").write_text("low,high,observed,expected\n" + rows)
    run_hepad(sandbox, "bumphunt", "spectrum.csv", "-o", "bump.json", "--toys", "100")
    low, high = read_json(sandbox / "work" / "bump.json")["window"]
    assert low <= 4 < high
    assert any(sandbox.glob("tmp/hepad-cache-*/numba/*/*.nbi"))


def test_features_runs_read_only(sandbox):
    np.save(sandbox / "work" / "events.npy", to_padded_rows(make_toy_particles(make_toy_table(20))))
    run_hepad(sandbox, "features", "events.npy", "-o", "events.parquet")
    assert len(pd.read_parquet(sandbox / "work" / "events.parquet")) > 10


def test_hunt_runs_read_only(sandbox):
    make_toy_table(1000).to_parquet(sandbox / "work" / "table.parquet")
    options = "--method", "inclusive", "--config", TEST_CONFIG, "--cores", "1"
    run_hepad(sandbox, "hunt", "table.parquet", "-o", "out", *options)
    assert read_json(sandbox / "work" / "out" / "result.json")["verdict"] == "none"
    assert (sandbox / "work" / "out" / "bumphunt.pdf").exists()


@pytest.fixture
def environment(tmp_path, monkeypatch):
    """The process's environment, with a cache directory that cannot be created."""
    (tmp_path / "file").touch()
    monkeypatch.setattr("os.environ", {"XDG_CACHE_HOME": str(tmp_path / "file" / "cache")})
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    return os.environ


def test_a_writable_cache_directory_is_kept(environment, tmp_path):
    environment["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    ensure_writable_cache()
    assert environment["XDG_CACHE_HOME"] == str(tmp_path / "cache")
    assert "NUMBA_CACHE_DIR" not in environment


def test_the_fallback_is_private_and_keeps_the_users_variables(environment, tmp_path):
    environment["NUMBA_CACHE_DIR"] = "kernels"
    ensure_writable_cache()
    assert Path(environment["XDG_CACHE_HOME"]) == tmp_path / f"hepad-cache-{os.getuid()}"
    assert Path(environment["XDG_CACHE_HOME"]).stat().st_mode & 0o777 == 0o700
    assert environment["NUMBA_CACHE_DIR"] == "kernels"


def test_a_fallback_that_others_can_write_to_is_not_used(environment, tmp_path):
    (writable := tmp_path / f"hepad-cache-{os.getuid()}").mkdir()
    writable.chmod(0o777)
    ensure_writable_cache()
    directory = Path(environment["XDG_CACHE_HOME"])
    assert directory != writable
    assert directory.stat().st_mode & 0o777 == 0o700

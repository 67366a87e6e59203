"""`OutputManifest` replaces only what a command wrote, in this release or an earlier one."""

import hashlib
import json
import shutil

import pytest
from commands import ROOT

from hepad.core.errors import InputError
from hepad.core.files import copy_atomically
from hepad.core.manifest import OutputManifest

RELEASED = ROOT / "tests" / "regression" / "commit_0277667" / "hunt"


def write_sources(directory, text):
    directory.mkdir(exist_ok=True)
    sources = {name: directory / name for name in ("first", "second")}
    for path in sources.values():
        path.write_text(text)
    return sources


def test_an_interrupted_copy_can_be_repeated(tmp_path, monkeypatch):
    manifest = OutputManifest(tmp_path / "out", "limits")
    manifest.copy_files(write_sources(tmp_path, "old"))

    def copy_only_first(source, target):
        if target.name != "first":
            raise KeyboardInterrupt
        copy_atomically(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("hepad.core.manifest.copy_atomically", copy_only_first)
        manifest.copy_files(write_sources(tmp_path, "interrupted"))
    manifest.copy_files(write_sources(tmp_path, "new"))
    assert [(manifest.directory / name).read_text() for name in manifest.list_files()] == ["new", "new"]


@pytest.mark.parametrize("change", ["edit", "link", "input", "command"])
def test_only_an_unchanged_output_of_the_same_command_is_replaced_or_removed(tmp_path, change):
    sources = write_sources(tmp_path, "old")
    OutputManifest(tmp_path / "out", "limits").copy_files(sources)
    path = tmp_path / "out" / "first"
    if change == "edit":
        path.write_text("edited")
    elif change == "link":
        path.unlink()
        path.symlink_to(sources["first"])
    command = "validate" if change == "command" else "limits"
    manifest = OutputManifest(path.parent, command, [path] if change == "input" else [])
    with pytest.raises(InputError, match="first: hepad would overwrite"):
        manifest.copy_files(sources)
    manifest.remove_files(["first"])
    assert path.exists()


def test_the_files_of_a_release_are_recognised(tmp_path):
    directory = shutil.copytree(RELEASED, tmp_path / "hunt")
    for name in ("unblinding.pdf", "events.parquet", "models/mine.safetensors", "limits.pdf", "limits.root"):
        (directory / name).write_text("text")
    checksums = {"limits.pdf": hashlib.sha256(b"text").hexdigest(), "limits.root": "other"}
    (directory / "limits.json").write_text(json.dumps({"command": "limits", "sha256": checksums}))
    expected = {
        "hunt": {"result.json", "models/pae.safetensors", "models/gan_ae.safetensors"},
        "unblind": {"unblinding.json"},
        "limits": {"limits.json", "limits.pdf"},
        "confirm": set(),
    }
    assert {command: set(OutputManifest(directory, command).list_files()) for command in expected} == expected

import re
import tomllib

import h5py
import pytest
from click.testing import CliRunner
from commands import ROOT
from toy import make_toy_particles, make_toy_table, to_padded_rows

from hepad.cli import main
from hepad.config import Config, read_yaml
from hepad.core.reference import render_markdown


def read_python_blocks(name):
    return "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs" / name).read_text(), re.DOTALL))


def test_the_tutorial_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with h5py.File("box.h5", "w") as file:
        file["events"] = to_padded_rows(make_toy_particles(make_toy_table(4000, 150)))
    exec(read_python_blocks("python.md"), {})
    assert capsys.readouterr().out.count("discovery") >= 2
    assert (tmp_path / "spectrum.png").exists()
    assert (tmp_path / "bumphunt.pdf").exists()


def test_the_config_reference_is_current():
    assert (ROOT / "docs/config.md").read_text().strip() == render_markdown(Config)


def test_the_shipped_configs_are_valid():
    configs = [Config.validate_config(read_yaml(path)) for path in (ROOT / "config").glob("*.yaml")]
    assert [config.seed for config in configs] == [0] * 4


def test_the_conda_environment_pins_every_dependency_as_pip_does():
    pins = read_yaml(ROOT / "envs/hepad.yaml")["dependencies"][-1]["pip"]
    requirements = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert set(pins) <= set((ROOT / "envs/constraints.txt").read_text().split())
    assert {pin.split("=")[0] for pin in pins} >= {requirement.split(">")[0] for requirement in requirements}


def test_the_help_lists_every_option_once_and_the_common_ones_first():
    text = CliRunner().invoke(main, ["hunt", "--help"]).output
    common, *others = re.split(r"^(?:The search|Jets|The run):$", text.split("Options:")[1], flags=re.M)
    listed = re.findall(r"^  (?:-o, )?(--[\w-]+)", "".join([common, *others]), re.M)
    declared = [parameter.opts[-1] for parameter in main.commands["hunt"].params[1:]]
    assert sorted(listed) == sorted([*declared, "--help"])
    assert len(others) == 3
    assert "--mass" in common
    assert "--frozen" not in common


def test_the_tutorial_of_a_new_method_finds_its_signal_and_nothing_else(capsys):
    exec(read_python_blocks("new-method.md"), {})
    assert re.findall(r"(\w+): [\d.]+ sigma global", capsys.readouterr().out, re.M)[:2] == [
        "discovery",
        "none",
    ]


@pytest.mark.parametrize(
    "page",
    [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))],
    ids=lambda path: path.name,
)
def test_every_link_has_its_target(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]

"""The commands of docs/cross-section.md, on files like NanoAOD."""

import re
import shlex
from pathlib import Path

import awkward as ak
import numpy as np
import uproot
from commands import ROOT, invoke_hepad, read_json, read_pages
from toy import make_toy_signal, make_toy_table

_FIELDS = ("pt", "eta", "phi", "mass", "tau1", "tau2", "tau3")


def write_nanoaod(path, table, energy_scale=1.0, **branches):
    def read_jets(field):
        scale = energy_scale if field in ("pt", "mass") else 1
        return ak.from_regular(scale * table[[f"jet1_{field}", f"jet2_{field}"]].to_numpy(np.float32))

    Path(path).parent.mkdir(parents=True, exist_ok=True)
    content = {"FatJet": ak.zip({name: read_jets(name) for name in _FIELDS}), **branches}
    with uproot.recreate(path) as file:
        file.mktree("Events", content)


def write_inputs(masses, event_count=6000):
    """Write the tutorial's files in the working directory."""
    for year, threshold, trigger in ((2016, 1200, "HLT_PFJet450"), (2017, 1500, "HLT_PFJet500")):
        for part in range(2):
            table = make_toy_table(event_count, seed=year * 2 + part)
            table = table[table["jet1_pt"] > threshold - 100]
            fired = (table["jet1_pt"] > threshold - 50).to_numpy()
            write_nanoaod(f"data/{year}/{part}.root", table, **{trigger: fired})
    Path("2016.txt").write_text("data/2016/0.root\ndata/2016/1.root\n")
    for mass in masses:
        table = make_toy_signal(1500, mass)
        change = 0.04 * np.abs(table["jet1_eta"].to_numpy())
        branches = {
            "HLT_PFJet450": np.ones(len(table), bool),
            "HLT_PFJet500": (table["jet1_pt"] > 1450).to_numpy(),
            "genWeight": np.full(len(table), 0.3),
            "L1PreFiringWeight_Nom": 1 - change,
            "L1PreFiringWeight_Up": 1 - 1.5 * change,
            "L1PreFiringWeight_Dn": 1 - 0.5 * change,
        }
        for suffix, scale in (("", 1), ("_up", 1.02), ("_down", 0.98)):
            write_nanoaod(f"signals/w{mass}{suffix}.root", table, scale, **branches)


def test_the_tutorial_leads_from_nanoaod_to_the_limit_plot(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_inputs([3600, 4200, 4800])
    text = (ROOT / "docs/cross-section.md").read_text()
    for name, content in re.findall(r"as `(\w+\.yaml)`:\s+```yaml\n(.*?)```", text, re.DOTALL):
        Path(name).write_text(content)
    for command in re.findall(r"```sh\nhepad (.*?)\n```", text):
        output = invoke_hepad(*shlex.split(command))
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], {})
    assert float(capsys.readouterr().out) < 0.05

    result, limits = (read_json(tmp_path / "out" / name) for name in ("result.json", "limits.json"))
    assert result["verdict"] == "none"
    ((low, high),) = limits["exclusions"][0]["observed"]
    assert low == 3600
    assert 4200 < high < 4800
    assert f"excluded masses: 3600 to {high:.4g}" in output
    pages = read_pages(tmp_path / "out" / "limits.pdf")
    assert f"masses from 3600 to {high:.0f} GeV are excluded at 95% CL" in pages[0]
    assert "Generated mass [GeV]" in pages[0]
    eras = limits["signals"]["w4200"]["eras"]
    assert {"pdf", "prefiring", "jes_2016"} < eras["2016"]["rate_errors"].keys()
    assert eras["2017"]["efficiency"] > 0.1

"""The simulated processes have the jets that they name, and a user's card is taken as written."""

import awkward as ak
import numpy as np
import pytest
from click.testing import CliRunner
from pythia8mc import Pythia

from hepad.cli import main
from hepad.core.errors import InputError
from hepad.jets.kinds import KINDS
from hepad.simulation.commands import build_pythia_commands
from hepad.simulation.generator import generate_events, generate_features
from hepad.simulation.processes import Process
from hepad.simulation.training_sample import simulate_training_jets

CARD = "HardQCD:all = on ! a comment\nPhaseSpace:pTHatMin = 2000\nRandom:seed = 5\n"


def simulate(text):
    return generate_features(Process.parse(text), np.random.default_rng(0))


@pytest.mark.parametrize(
    ("text", "heavy_mass", "multiplicity"),
    [
        ("xy:30:4000:400,200:6,5", (340, 440), (45, 120)),
        ("xy:30:4000:300,100:photons,photons", (280, 330), (1, 10)),
        ("xy:30:4500:300,100:taus,taus", (100, 280), (1, 12)),
        ("xy:30:4000:300,100:gluons,gluons", (270, 350), (50, 120)),
        ("xy:30:4000:400,400:8,8", (350, 450), (70, 170)),
        ("xy:30:4000:300,100:muons,muons", (280, 330), (1, 10)),
        ("three_bosons:30:4500:2000,200", (190, 330), (25, 90)),
        ("pair_production:30:400", (380, 500), (50, 130)),
        ("quark_boson:30:4000:500", (430, 560), (30, 100)),
        ("top_pair:30:4500:500", (430, 650), (50, 130)),
        ("gluon_pair:30:4000", (200, 600), (75, 150)),
        ("dark_shower:30:4000", (150, 500), (130, 230)),
    ],
)
def test_a_process_gives_jets_of_its_mass_and_multiplicity(text, heavy_mass, multiplicity):
    events = simulate(text)
    assert heavy_mass[0] < events[["jet1_mass", "jet2_mass"]].max(axis=1).median() < heavy_mass[1]
    assert multiplicity[0] < events[["jet1_nconst", "jet2_nconst"]].max(axis=1).median() < multiplicity[1]


@pytest.mark.parametrize(
    "content", [CARD.encode(), f"\ufeff/*\nPhaseSpace:x\n*/\n{CARD}".replace("\n", "\r\n").encode()]
)
def test_a_card_sets_the_process_but_not_the_seed(tmp_path, content):
    (path := tmp_path / "my: card.cmnd").write_bytes(content)
    assert simulate(f"card:10:{path}")["jet1_pt"].median() > 1800
    first, second = (
        generate_events(Process.parse(f"card:1:{path}"), 1, np.random.default_rng(n)) for n in (1, 2)
    )
    assert abs(first[0, 0, 1] - second[0, 0, 1]) > 1e-3


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("HardQCD:al = on", "rejects the command 'HardQCD:al = on'"),
        ("", "cannot initialise"),
        (f"{CARD}PhaseSpace:bias2Selection = on\nPartonLevel:all = off", "its events are weighted"),
        ("Beams:frameType = 4", "Les Houches"),
        ("HardQCD:all = on\nPhaseSpace:pTHatMin = 50\nPartonLevel:all = off", "pass the trigger"),
    ],
)
def test_an_unusable_card_is_rejected(tmp_path, content, cause):
    (path := tmp_path / "card.cmnd").write_text(content)
    with pytest.raises(InputError, match=cause):
        simulate(f"card:200:{path}")


def test_the_confinement_scale_of_a_dark_shower_takes_effect():
    def count_dark_mesons(*tune):
        pythia = Pythia("", False)
        for line in [
            "Print:quiet = on",
            "Beams:eCM = 13000",
            "PartonLevel:MPI = off",
            *build_pythia_commands(Process.parse("dark_shower:1:3500")),
            *tune,
        ]:
            assert pythia.readString(line)
        assert pythia.init()
        particles = pythia.nextBatch(30).prt
        return ak.mean(ak.sum((abs(particles.id) > 4_900_110) & (abs(particles.id) < 4_900_214), axis=1))

    assert count_dark_mesons() > 1.3 * count_dark_mesons("HiddenValley:Lambda = 0.1")


def test_training_jets_have_the_mass_of_their_label():
    jets = simulate_training_jets(3, seed=0, cores=1, without=["two taus"])
    is_decay = jets.daughter_mass > 100
    assert is_decay.sum() > 100
    ratios = jets.inputs[is_decay, 0] / jets.daughter_mass[is_decay]
    assert np.quantile(ratios, 0.8) == pytest.approx(1, abs=0.1)  # the rest have partly left their jet
    assert KINDS.index("two taus") not in jets.kind
    with pytest.raises(InputError, match="no kind of jet 'taus'"):
        simulate_training_jets(1, seed=0, cores=1, without=["taus"])


@pytest.mark.parametrize("option", [{"prongs": (3, 3)}, {"invisible_fraction": 0.3}, {"width": 0.1}])
def test_an_option_that_the_kind_would_ignore_is_rejected(option):
    with pytest.raises(InputError, match=next(iter(option))):
        Process.validate_config({"kind": "qcd", "events": 1} | option)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("retrain network -o file/network.safetensors", "cannot write the output"),
        ("simulate qcd:100000 card:1:absent.cmnd -o events.h5", "no such Pythia command file"),
    ],
)
def test_an_unusable_path_is_rejected_before_simulating(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    assert cause in CliRunner().invoke(main, arguments).output

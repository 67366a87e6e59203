from functools import partial

import numpy as np
import pytest
import torch
from toy import MASS, make_toy_particles, make_toy_table

from hepad.core.errors import InputError
from hepad.core.types import Interval
from hepad.embeddings.embed import embed_arrays
from hepad.jets.images import compute_jet_images
from hepad.jets.kinematics import add_derived_columns
from hepad.jets.settings import JetSettings
from hepad.scoring.disco import compute_disco
from hepad.scoring.folds import cross_fit
from hepad.scoring.metrics import compute_roc
from hepad.scoring.registry import SCORERS, make_scorer
from hepad.scoring.scorer import Sample, Scorer
from hepad.scoring.settings import GanAeSettings, PaeSettings

REGION = Interval(MASS - 250, MASS + 250)
SMALL_SETTINGS = {"batch_size": 64, "members": 2}
autoencoders = pytest.mark.parametrize("name", ["gan_ae", "pae"])


def make_small_scorer(name, seed=0, **settings):
    settings_class = SCORERS[name].settings
    return make_scorer(
        name,
        settings_class(
            **{k: v for k, v in SMALL_SETTINGS.items() if k in settings_class.model_fields} | settings
        ),
        seed,
    )


def make_jet_problem(_):
    table = add_derived_columns(make_toy_table(2500, 400))
    features = table.filter(regex="mass|tau21|tau1|nconst").to_numpy(np.float32)
    return features, table["mjj"].to_numpy(), table["label"].to_numpy() == 1


def make_image_problem(settings):
    """Green squares among red ones. Weak supervision gets masses, with the green ones in its region."""
    rng = np.random.default_rng(0)
    is_novel = rng.random(900) < 0.2
    colours = np.where(is_novel[:, None], [0.2, 0.8, 0.2], [0.8, 0.2, 0.2]) + rng.normal(0, 0.05, (900, 3))
    images = rng.normal(colours[..., None, None], 0.05, (900, 3, 28, 28)).clip(0, 1)
    features = embed_arrays(images, "dinov2", settings.model_copy(update={"image_size": 56}))
    return features[:, :12], np.where(is_novel, MASS, rng.uniform(3000, 4600, 900)), is_novel


@pytest.mark.parametrize("make_problem", [make_jet_problem, make_image_problem])
@pytest.mark.parametrize("name", {entry.path: name for name, entry in reversed(SCORERS.items())}.values())
def test_every_scorer_finds_outliers_in_jets_and_in_embeddings(name, make_problem, embedding_settings):
    features, mass, is_signal = make_problem(embedding_settings)
    is_test = np.arange(len(mass)) % 3 == 0
    is_training = ~is_test if SCORERS[name].needs_signal_region else ~is_test & ~is_signal
    scorer = make_small_scorer(name).fit(
        Sample(features[is_training], mass[is_training], signal_region=REGION)
    )
    assert compute_roc(scorer.score(features[is_test]), is_signal[is_test]).auc > 0.7


@autoencoders
def test_convolutional_models_find_outliers_in_jet_images(name):
    table = make_toy_table(600, 100)
    images = compute_jet_images(make_toy_particles(table), JetSettings(trigger_pt=0, trigger_eta=10))
    is_signal = table["label"].to_numpy() == 1
    scorer = make_small_scorer(name).fit(Sample(images[~is_signal][:400]))
    assert (
        compute_roc(
            scorer.score(np.r_[images[~is_signal][400:], images[is_signal]]), np.arange(300) >= 200
        ).auc
        > 0.7
    )


@autoencoders
def test_a_seed_fixes_the_model_and_its_state_restores_it(name):
    features, state = make_jet_problem(None)[0][:500], torch.get_rng_state()
    first, repeated, other = (make_small_scorer(name, seed).fit(Sample(features)) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.score(features), repeated.score(features))
    np.testing.assert_array_equal(
        first.score(features), make_small_scorer(name).restore(first.state()).score(features)
    )
    assert not np.allclose(first.score(features), other.score(features))
    assert torch.equal(state, torch.get_rng_state())
    assert first.history["autoencoder"][-1] < first.history["autoencoder"][0]


@autoencoders
def test_a_constant_feature_and_values_far_outside_the_training_range(name):
    features = np.column_stack([make_jet_problem(None)[0][:400], np.ones(400)])
    scorer = make_small_scorer(name).fit(Sample(features))
    assert np.isfinite(scorer.score(np.r_[features, 1e9 * features, -1e9 * features])).all()


@pytest.mark.parametrize(("name", "settings_class"), [("gan_ae", GanAeSettings), ("pae", PaeSettings)])
def test_the_published_settings_train(name, settings_class):
    shorter = {"epochs": (1, 1)} | ({"cycles": 1} if name == "gan_ae" else {})
    features = make_jet_problem(None)[0][:300]
    for preset in ("talk", "paper"):
        scorer = make_scorer(name, settings_class(preset=preset, **shorter)).fit(Sample(features))
        assert scorer.settings.batch_size == (200 if (name, preset) == ("pae", "paper") else 2048)
        assert np.ptp(scorer.score(features)) > 0


def test_disco_decorrelates_the_score_from_the_mass():
    events = add_derived_columns(make_toy_table(3000))
    features, mass = events.filter(regex="pt|mass|tau").to_numpy(), events["mjj"].to_numpy()

    def measure_correlation(alpha):
        scores = (
            make_small_scorer("gan_ae", disco=alpha, reweight=False)
            .fit(Sample(features, mass))
            .score(features)
        )
        return compute_disco(torch.tensor(scores), torch.tensor(mass)).item()

    assert measure_correlation(10) < measure_correlation(0) / 3


def test_no_event_is_scored_by_a_model_that_trained_on_it():
    class MemorisingScorer(Scorer):
        def fit(self, sample):
            self.seen = sample.features
            return self

        def score(self, features):
            return np.isin(features, self.seen)[:, 0]

    features = np.arange(100.0)[:, None]
    models = cross_fit(partial(MemorisingScorer, None), Sample(features), folds=4, seed=0)
    assert not models.score(features).any()
    assert [len(model.seen) for model in models.scorers] == [75] * 4


@autoencoders
def test_a_diverged_training_is_an_input_error(name):
    with pytest.raises(InputError, match="training diverged: lower the learning rate"):
        make_small_scorer(name, learning_rate=1e30).fit(Sample(make_jet_problem(None)[0][:300]))

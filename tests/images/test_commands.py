import csv
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from commands import ROOT, read_pages, run_snakemake, run_tool

from hepad.cli.novelty import novelty
from hepad.core.errors import InputError
from hepad.core.files import load_record
from hepad.embeddings.results import Evaluation
from hepad.scoring.metrics import compute_roc


def invoke_command(command, *arguments):
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("choices", [[], ["--embedding", "multi", "--scorer", "envelope"]])
def test_novelty_ranks_other_colours_above_the_training_colour(colours, weights, tmp_path, choices):
    path_options = ["--train", colours / "red", "--test", colours, "-o", tmp_path / "scores.csv"]
    invoke_command(novelty, *path_options, "--weights", weights, "--no-cache", *choices)
    rows = list(csv.DictReader((tmp_path / "scores.csv").read_text().splitlines()))
    assert len(rows) == 48
    is_novel = np.array([Path(row["path"]).parent != colours / "red" for row in rows])
    assert compute_roc(np.array([float(row["score"]) for row in rows]), is_novel).auc > 0.9


def test_a_corrupt_image_leaves_no_output(colours, weights, tmp_path):
    shutil.copytree(colours / "red", tmp_path / "test")
    (tmp_path / "test" / "broken.jpg").write_text("not an image")
    path_options = ["--train", colours / "red", "--test", tmp_path / "test", "-o", tmp_path / "scores.csv"]
    with pytest.raises(InputError, match=r"broken\.jpg: corrupt"):
        invoke_command(novelty, *path_options, "--weights", weights, "--no-cache")
    assert not (tmp_path / "scores.csv").exists()


def test_the_workflow_leads_from_class_directories_to_the_pdf(colours, embedding_settings, tmp_path):
    settings = {
        "rows": ["knn/dinov2", "ganomaly", "svm/gan"],
        "embedding": embedding_settings.model_dump(),
        "generative": {"width": 2, "steps": 2},
        "image_sets": {"colours": {"source": colours, "protocols": ["in125"], "inlier_classes": 1}},
    }
    run_snakemake(tmp_path, {"novelty": settings}, "results/colours_novelty.pdf", "--cores", 8)

    trials = load_record(Evaluation, tmp_path / "results/work/images/colours/trials/dinov2.json").trials
    assert [trial.roc.auc for trial in trials] == [1, 1, 1]
    assert all(trial.roc.background_efficiency[0] < 0.5 for trial in trials)  # from few inliers
    assert [trial.most_novel[-1].label for trial in trials] == ["blue", "green", "red"]
    pages = read_pages(tmp_path / "results/colours_novelty.pdf")
    sections = "mean AUC", "ROC curves", "complexity of the problem", "most novel test images"
    assert all(section in " ".join(pages) for section in sections)


@pytest.mark.parametrize(
    "output", ["train/00.png", "test/../test/01.png", "link.csv", "weights/vgg16.tv_in1k/model.safetensors"]
)
def test_novelty_never_overwrites_an_input(colours, weights, tmp_path, monkeypatch, output):
    monkeypatch.chdir(tmp_path)
    for source, name in ((colours / "red", "train"), (colours / "blue", "test"), (weights, "weights")):
        shutil.copytree(source, name)
    Path("test/02.png").rename("link.csv")
    Path("test/02.png").symlink_to("../link.csv")
    before = Path(output).read_bytes()
    with pytest.raises(InputError, match="the output would overwrite an input"):
        invoke_command(novelty, "--train", "train", "--test", "test", "--weights", "weights", "-o", output)
    assert Path(output).read_bytes() == before


def test_novelty_replaces_its_earlier_output_among_the_images(colours, weights, tmp_path):
    output = shutil.copytree(colours / "red", tmp_path / "red") / "scores.csv"
    output.write_text("path,score\n")
    path_options = ["--train", output.parent, "--test", output.parent, "--weights", weights, "-o", output]
    invoke_command(novelty, *path_options, "--embedding", "gap512", "--no-cache")
    assert len(output.read_text().splitlines()) == 17


def test_the_workflow_rejects_images_among_its_outputs(colours, tmp_path):
    source = shutil.copytree(colours, tmp_path / "results/work/images/colours/unpacked")
    config = {"novelty": {"rows": ["ganomaly"], "image_sets": {"colours": {"source": source}}}}
    output = run_snakemake(tmp_path, config, "results/colours_novelty.pdf", "--cores", 1, ok=False)
    assert "move the images elsewhere" in output
    assert len(list(source.rglob("*.png"))) == 48


def test_downloads_run_on_the_submitting_machine(tmp_path):
    (tmp_path / "Snakefile").write_text(
        f'include: "{ROOT / "workflow" / "main.smk"}"\n'
        'print("local:", *(rule.name for rule in workflow.rules if workflow.is_local(rule)))\n'
    )
    output = run_tool("snakemake", "results/cifar10_novelty.pdf", "--dry-run", cwd=tmp_path)
    assert {"download_cifar", "download_weights"} <= set(re.search("local: (.*)", output)[1].split())
    assert set(re.findall(r"Downloading (.*)", output)) == {
        "CIFAR-10",
        "the weights of dinov2",
        "the weights of vgg16",
    }

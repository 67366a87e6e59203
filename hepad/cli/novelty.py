"""`hepad novelty`."""

from pathlib import Path

import click

from hepad.cli import options
from hepad.core.errors import InputError


@click.command()
@click.option(
    "--train", type=options.PATH, metavar="DIR", required=True, help="Inlier images, subdirectories included."
)
@click.option("--test", type=options.PATH, metavar="DIR", required=True, help="The images to score.")
@options.output
@click.option("--embedding", metavar="NAME", help="dinov2 (the default), dinov2_small, gap512, multi or gan.")
@click.option(
    "--scorer",
    metavar="NAME",
    help="knn (the default), svm, lof, forest or envelope; or, with no embedding, ganomaly, egan or dgan.",
)
@click.option(
    "--weights", type=options.PATH, metavar="DIR", help="Read the network from here, not from the hub."
)
@click.option("--cache/--no-cache", default=True, help="Whether to keep embeddings for later runs.")
@options.seed
def novelty(
    train: Path,
    test: Path,
    output: Path,
    embedding: str | None,
    scorer: str | None,
    weights: Path | None,
    cache: bool,
    seed: int,
) -> None:
    """Score images by how unlike the training images they are.

    Writes a CSV file of path and score. Higher is more novel.
    """
    from hepad.embeddings.catalogue import NoveltyMethod

    method = NoveltyMethod.from_options(scorer, embedding)
    _check_output(output, train, test, weights)

    from hepad.embeddings.detector import save_scores, score_directory
    from hepad.embeddings.settings import DetectorSettings

    settings = DetectorSettings.validate_config({"embedding": {"weights_folder": weights, "cache": cache}})
    scores = score_directory(train, test, method, settings, seed)
    save_scores(scores, output)
    click.echo(f"Scored {len(scores)} images with {method.name}: {output}")


def _check_output(output: Path, train: Path, test: Path, weights: Path | None) -> None:
    """Raise InputError if `output` is a directory, one of the images, or a file of a network."""
    from hepad.embeddings.images import find_images

    if output.is_dir():
        raise InputError(f"{output}: the output is a directory; name a CSV file")
    if not output.exists():
        return
    inputs = find_images(train) + find_images(test)
    if weights:
        inputs += [*weights.rglob("*.safetensors"), *weights.rglob("config.json")]
    options.require_distinct_output(output, inputs)

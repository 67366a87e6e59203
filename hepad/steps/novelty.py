"""Steps of the image benchmark."""

from hepad.core.files import load_record, save_record, write_atomically
from hepad.steps import Job


def download_cifar(job: Job) -> None:
    """Download CIFAR-10 to the output `archive` of `job`."""
    from hepad.embeddings.cifar import download_archive

    download_archive(job.output["archive"].parent)


def download_backbone(job: Job) -> None:
    """Download the weights of the wildcard `network`, and write their directory to the output `location`."""
    from hepad.embeddings.catalogue import BACKBONES
    from hepad.embeddings.weights import download_weights

    directory = download_weights(BACKBONES[job.wildcards["network"]])
    with write_atomically(job.output["location"]) as temporary_path:
        temporary_path.write_text(f"{directory}\n")


def prepare_images(job: Job) -> None:
    """Unpack the image set of `job`, and save its index as the output `listing`."""
    from hepad.embeddings.image_sets import prepare_image_set

    config = job.config
    image_set_settings = config.novelty.image_sets[job.wildcards["image_set"]]
    images = prepare_image_set(image_set_settings, config.data_folder, job.output["unpacked"], config.seed)
    save_record(images, job.output["listing"])


def evaluate_images(job: Job) -> None:
    """Run one network's methods on the image set of `job`, and save the trials as the output `result`."""
    from hepad.embeddings.catalogue import NoveltyMethod
    from hepad.embeddings.evaluate import evaluate_methods
    from hepad.embeddings.image_sets import ImageSet

    settings = job.config.novelty
    images = load_record(ImageSet, job.input["listing"][0])
    image_set_settings = settings.image_sets[job.wildcards["image_set"]]
    methods = list(map(NoveltyMethod.parse, settings.rows))
    evaluation = evaluate_methods(images, methods, image_set_settings, settings, job.config.seed)
    save_record(evaluation, job.output["result"])


def write_report(job: Job) -> None:
    """Write the output `pdf` of `job` from its saved evaluations."""
    from hepad.embeddings.results import Evaluation
    from hepad.report.novelty import write_novelty_report

    evaluations = [load_record(Evaluation, path) for path in job.input["results"]]
    write_novelty_report(job.wildcards["image_set"], evaluations, job.output["pdf"])

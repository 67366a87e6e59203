"""Steps that get events and their features."""

from hepad.steps import Job


def download_file(job: Job) -> None:
    """Download one file of the catalogue."""
    from hepad.data.download import fetch_catalogue_file

    path = job.output["file"]
    fetch_catalogue_file(path.name, path.parent, job.config.source, job.config.checksums)


def simulate_dataset(job: Job) -> None:
    """Write a simulated data set and its masterkey."""
    from hepad.simulation.box import simulate_box

    dataset = job.dataset
    paths = (job.output["events"], job.output["masterkey"])
    simulate_box(dataset.simulate, *paths, dataset.simulation_seed, job.threads, dataset.labelled)


def extract_part(job: Job) -> None:
    """Write the features or the jet images, whichever the rule asks for, of one part of a sample."""
    from hepad.jets.extraction import extract_features, extract_images
    from hepad.loading import make_source

    part = int(job.wildcards["part"])
    is_reference = job.wildcards["sample"] == "reference"
    eras = {
        name: era.model_copy(update={"files": job.input[f"era_{index}"]})
        for index, (name, era) in enumerate(job.dataset.eras.items())
    }
    settings = job.dataset.model_copy(update={"eras": eras})
    source = make_source(job.input["files"], settings, part, job.config.scatter, weights=is_reference)
    if "images" in job.output:
        extract_images(source, job.output["images"], job.threads)
    else:
        path = job.output["features"]
        extract_features(source, path, job.threads, job.dataset.simulated, path.with_suffix(".inputs"))
        job.output["labels"].touch()  # empty where the input has none

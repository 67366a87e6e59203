"""Print the table of docs/benchmarks.md. Nothing else should run on the machine meanwhile."""

import argparse
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import collisions, commands, features, kernels
from benchmarks.embedding import time_embedding
from benchmarks.samples import MIN_EVENTS, Samples
from benchmarks.timing import TABLE_HEADER

GROUPS = (
    "million",
    "features",
    "csv",
    "analysis",
    "collisions",
    "table",
    "toys",
    "training",
    "novelty",
    "small",
)


def parse_arguments():
    """Return the options of the command line."""
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    path = {"type": lambda name: Path(name).resolve(), "metavar": "PATH"}
    parser.add_argument("--events", **path, help="QCD events from `hepad simulate`; else they are simulated")
    parser.add_argument("--signals", **path, nargs="+", default=[], help="ten signal files, likewise")
    parser.add_argument("--images", **path, help="a directory of class directories, for the group novelty")
    parser.add_argument("--data", **path, help="a directory of CMS Open Data, for the group collisions")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the hunts' and training's sizes")
    parser.add_argument(
        "--enlarge", action="store_true", help="add the rows of ten million events and of a large table"
    )
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS, help="the groups of rows to run")
    return parser.parse_args()


def measure_group(name, arguments, samples, directory):
    """Return an iterable of the measurements of the group `name`, which writes its files to `directory`."""

    def scale_count(event_count):
        return max(MIN_EVENTS, round(arguments.scale * event_count))

    match name:
        case "million":
            return commands.time_large_hunt(samples, directory, scale_count(1e6), arguments.enlarge)
        case "features":
            return features.time_features(samples.background, directory)
        case "csv":
            return features.time_csv(None, directory)
        case "analysis":
            return commands.time_analysis(samples, directory, scale_count(20_000))
        case "collisions":
            return (
                collisions.time_collisions(arguments.data, samples.release, directory)
                if arguments.data
                else ()
            )
        case "table":
            return commands.time_large_table(directory, scale_count(6e6)) if arguments.enlarge else ()
        case "toys":
            return kernels.time_toys()
        case "training":
            return kernels.time_training(scale_count(20_000))
        case "novelty":
            return time_embedding(arguments.images, directory) if arguments.images else ()
        case "small":
            return commands.time_small_commands(samples.background, directory)


def main():
    """Print the table to stdout, and the time that each group took to stderr."""
    arguments = parse_arguments()
    print(TABLE_HEADER)
    with TemporaryDirectory() as sample_directory:
        samples = Samples(Path(sample_directory), arguments.events, arguments.signals)
        for name in arguments.only:
            start = time.perf_counter()
            with TemporaryDirectory() as directory:
                for measurement in measure_group(name, arguments, samples, Path(directory)):
                    print(measurement, flush=True)
            print(f"{name}: {time.perf_counter() - start:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main()

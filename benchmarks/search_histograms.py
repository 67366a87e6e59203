"""Print the seconds that `hepad.bumphunt` takes for COUNT random histograms of the ROOT file PATH.

It uses only names that the release has too, so that it runs with either on `PYTHONPATH`.
"""

import random
import sys
import time
from contextlib import suppress

import uproot

import hepad
from hepad.core.errors import InputError


def search_histograms(histograms):
    """Search each of `histograms`, which are pairs of counts and edges."""
    for counts, edges in histograms:
        with suppress(InputError):  # too few bins or events
            hepad.bumphunt(edges, counts)


def main(path, count):
    """Time the search, after ten other histograms have compiled the kernels."""
    with uproot.open(path) as file:
        names = random.Random(0).sample(file.keys(filter_classname="TH1*"), count + 10)
        histograms = [file[name].to_numpy() for name in names]
    search_histograms(histograms[count:])
    start = time.perf_counter()
    search_histograms(histograms[:count])
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))

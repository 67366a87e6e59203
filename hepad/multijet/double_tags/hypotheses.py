"""Tags, and the table of their pairs with the trials weights."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from hepad.analysis.pair_model import TagPairs


class Tag(NamedTuple):
    """What a hypothesis says of one jet."""

    kind: str
    mass: float | None = None  # of the daughter particle, in GeV

    def describe(self) -> str:
        """Return the tag in words."""
        return self.kind if self.mass is None else f"{self.mass:.0f} GeV ({self.kind})"


# The total trials weight of the pairs with 0, 1 and 2 masses, and of two equal tags with a mass.
_CATEGORY_WEIGHTS = (0.1, 0.1, 0.65, 0.15)
_KIND_PRIORS = {"2-prong": 4.0, "3-prong": 2.0}  # any other has 1


def make_tag_pairs(tags: Sequence[Tag], kind_pairs: Iterable[tuple[str, str]], max_mass: float) -> TagPairs:
    """Return each pair of `tags` whose kinds are one of `kind_pairs`, in either order, up to `max_mass`."""
    by_kind: dict[str, list[int]] = {tag.kind: [] for tag in tags}
    for index, tag in enumerate(tags):
        if (tag.mass or 0) <= max_mass:
            by_kind[tag.kind].append(index)
    families = {
        (min(first, second), max(first, second)): 2 * family + (first == second)
        for family, kinds in enumerate(kind_pairs)
        for first, second in product(by_kind[kinds[0]], by_kind[kinds[1]])
    }
    pairs = sorted(families)
    first_tags, second_tags = np.array(pairs).T.copy()
    has_mass = np.array([tag.mass is not None for tag in tags], int)
    categories = (
        has_mass[first_tags] + has_mass[second_tags] + has_mass[first_tags] * (first_tags == second_tags)
    )
    priors = np.array([_KIND_PRIORS.get(tag.kind, 1.0) for tag in tags])
    weights = priors[first_tags] * priors[second_tags]
    for category, total in enumerate(_CATEGORY_WEIGHTS):
        is_member = categories == category
        weights[is_member] *= total / (weights[is_member].sum() or 1)
    return TagPairs(
        first_tags, second_tags, np.array([families[pair] for pair in pairs]), weights / weights.sum()
    )

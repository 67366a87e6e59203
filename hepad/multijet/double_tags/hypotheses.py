"""Tags, and the table of their pairs with the trials weights."""

from collections.abc import Iterable, Sequence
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
    table = np.full((len(tags), len(tags)), -1)
    for family, (first_kind, second_kind) in enumerate(kind_pairs):
        table[np.ix_(by_kind[first_kind], by_kind[second_kind])] = 2 * family
    table = np.maximum(table, table.T)
    first_tags, second_tags = np.argwhere(np.triu(table >= 0)).T.copy()
    families = table[first_tags, second_tags] + (first_tags == second_tags)
    has_mass = np.array([tag.mass is not None for tag in tags], int)
    categories = (
        has_mass[first_tags] + has_mass[second_tags] + has_mass[first_tags] * (first_tags == second_tags)
    )
    priors = np.array([_KIND_PRIORS.get(tag.kind, 1.0) for tag in tags])
    weights = priors[first_tags] * priors[second_tags]
    for category, total in enumerate(_CATEGORY_WEIGHTS):
        is_member = categories == category
        weights[is_member] *= total / (weights[is_member].sum() or 1)
    return TagPairs(first_tags, second_tags, families, weights / weights.sum())

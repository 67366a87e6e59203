"""The combinations of leading objects whose masses are searched."""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Literal

from hepad.objects.settings import KINDS, Kind, ObjectSettings

STORED_OBJECT_COUNT = 2  # of each kind, in the feature table

_SYMBOLS = {"muon": r"\mu", "electron": "e", "photon": r"\gamma", "jet": "j", "bjet": "b", "fatjet": "J"}
_CHARGE_SYMBOLS = {"": "", "os": r",\ \mathrm{OS}", "ss": r",\ \mathrm{SS}"}


@dataclass(frozen=True)
class Combination:
    """The leading objects of `kinds`: a kind that is listed twice stands for its two leading objects."""

    kinds: tuple[Kind, ...]
    charges: Literal["", "os", "ss"] = ""  # of two leptons: any, of opposite sign, or of the same sign
    is_transverse: bool = False  # with the missing momentum

    @property
    def objects(self) -> list[tuple[Kind, int]]:
        """The kind of each object, and its index in descending pT."""
        return [(kind, self.kinds[:index].count(kind)) for index, kind in enumerate(self.kinds)]

    @property
    def column(self) -> str:
        """The name of the mass, such as `m_muon1_muon2_os` or `mt_electron1_met`."""
        names = "_".join(f"{kind}{index + 1}" for kind, index in self.objects)
        return f"mt_{names}_met" if self.is_transverse else f"m_{names}_{self.charges}".removesuffix("_")

    @property
    def symbol(self) -> str:
        """The name of the mass in TeX."""
        names = " ".join(_SYMBOLS[kind] for kind in self.kinds)
        if self.is_transverse:
            return rf"m_T({names}, p_T^\mathrm{{miss}})"
        return f"m({names}{_CHARGE_SYMBOLS[self.charges]})"

    def is_formed_by(self, counts: Counter[Kind]) -> bool:
        """Return whether an event with these `counts` of each kind has all the objects."""
        return Counter(self.kinds) <= counts

    def compute_resolution(self, settings: ObjectSettings) -> float:
        """Return sigma over mass, for a mass that scales with the geometric mean of the objects' momenta."""
        resolutions = [settings.get_collection(kind).resolution for kind in self.kinds]
        resolutions += [settings.met_resolution] if self.is_transverse else []
        return float(f"{math.hypot(*resolutions) / len(resolutions):.2g}")


def list_combinations(columns: Collection[str], settings: ObjectSettings) -> Iterator[Combination]:
    """Yield the combinations that a feature table with the objects' `columns` allows."""
    available = [kind for kind in KINDS if f"{kind}1_pt" in columns]
    for size in range(2, settings.max_objects + 1):
        for kinds in combinations_with_replacement(available, size):
            if "fatjet" in kinds and {"jet", "bjet"} & {*kinds}:  # they are made of the same particles
                continue
            if size == 2 and all(f"{kind}1_charge" in columns for kind in kinds):
                yield from (Combination(kinds, "os"), Combination(kinds, "ss"))
            else:
                yield Combination(kinds)
    if "fatjet" in available:
        yield Combination(("fatjet",))
    if "met_pt" in columns:
        yield from (Combination((kind,), is_transverse=True) for kind in available)

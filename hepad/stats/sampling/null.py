"""The distribution of BumpHunter's statistic when there is no signal, and global p-values from it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from hepad.core.parallel import map_in_threads
from hepad.core.types import Array
from hepad.stats.sampling.importance import TiltedMixture
from hepad.stats.sampling.toys import ToyMaker
from hepad.stats.sampling.windows import make_windows, scan_toys
from hepad.stats.settings import BumpSettings
from hepad.stats.significance import TIE, PValue, compute_union_bound, estimate_tail_probability
from hepad.stats.spectrum import Spectrum

_MAX_IMPORTANCE_SAMPLING_P = 0.08  # plain toys are faster for larger p-values
_MAX_TILTED_TOYS = 300_000
# Beyond about 14 sigma the excess has bent a fitted background, and toys drawn from that fit mean little.
_MAX_FITTED_STATISTIC = 100.0


@dataclass(frozen=True)
class Batches:
    """Runs toys in batches with separate seeds, so that the result does not depend on `threads`."""

    seeds: np.random.SeedSequence
    threads: int
    size: int

    def run_toys[Result](
        self, simulate: Callable[[int, np.random.Generator], Result], toys: int
    ) -> list[Result]:
        """Return `simulate(count, generator)` for each batch of `toys` in all."""
        sizes = [min(self.size, toys - toy_count) for toy_count in range(0, toys, self.size)]
        jobs = zip(sizes, self.seeds.spawn(len(sizes)), strict=True)
        return list(
            map_in_threads(lambda job: simulate(job[0], np.random.default_rng(job[1])), jobs, self.threads)
        )


class NullDistribution:
    """Toys of one spectrum. Each is drawn from the fitted background, refitted and scanned."""

    def __init__(self, spectrum: Spectrum, settings: BumpSettings, seed: int, threads: int) -> None:
        self.spectrum, self.settings, self.windows = spectrum, settings, make_windows(spectrum, settings)
        scale = spectrum.counts.sum() / spectrum.expected.sum() if settings.sidebands else 1
        self.mean = spectrum.expected * scale
        self._maker = ToyMaker(self.mean, spectrum.linear_model.trials)
        size = 500 if len(spectrum.model.free_rows) else max(100, 400_000 // len(self.mean))
        self.batches = Batches(np.random.SeedSequence(seed), threads, size)

    def scan_counts(self, counts: Array) -> tuple[Array, Array]:
        """Return the statistic -ln(lowest local p) of each row of `counts`, and the index of its window."""
        log_p, window = scan_toys(
            np.atleast_2d(counts).astype(float, copy=False), self.spectrum.linear_model, self.windows
        )
        return -log_p, window

    def scan_new_toys(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return `scan_counts` of `count` plain toys."""
        return self.scan_counts(self._maker(count, rng))

    def draw_statistics(self, toys: int) -> Array:
        """Return the statistics of `toys` plain toys."""
        return np.concatenate(
            self.batches.run_toys(lambda count, rng: self.scan_new_toys(count, rng)[0], toys)
        )

    def draw_initial_statistics(self) -> Array:
        """Return the statistics of the number of plain toys that the settings start with."""
        return self.draw_statistics(self.settings.get_toy_count())

    def compute_global_p(self, statistic: float, null_statistics: Array) -> PValue:
        """Return the probability of at least `statistic`, given the `null_statistics` of some plain toys."""
        estimate = estimate_tail_probability(null_statistics, statistic)
        if self.settings.toys:
            return estimate
        if estimate.p < _MAX_IMPORTANCE_SAMPLING_P:
            return self._estimate_from_tilted_toys(statistic)
        while estimate.relative_error > self.settings.precision:
            null_statistics = np.append(
                null_statistics,
                self.draw_statistics(self._count_additional_toys(len(null_statistics), estimate)),
            )
            estimate = estimate_tail_probability(null_statistics, statistic)
        return estimate

    def compute_bound(self, statistic: float) -> PValue:
        """Return the union bound on the probability of at least `statistic`."""
        return compute_union_bound(PValue(-statistic), len(self.windows.bounds))

    def _count_additional_toys(self, toy_count: int, estimate: PValue) -> int:
        return math.ceil(toy_count * (1.05 * (estimate.relative_error / self.settings.precision) ** 2 - 1))

    def _estimate_from_tilted_toys(self, statistic: float) -> PValue:
        if len(self.spectrum.model.free_rows) and statistic > _MAX_FITTED_STATISTIC:
            return self.compute_bound(statistic)
        mixture = TiltedMixture(self.spectrum, self.mean, self.windows, -statistic * TIE)

        def draw_log_weights(count: int, rng: np.random.Generator) -> Array:
            toys = mixture.draw_toys(count, rng)
            return mixture.compute_log_weights(toys[self.scan_counts(toys)[0] >= statistic * TIE])

        log_weights, toy_count = np.zeros(0), 0
        additional_count = max(500, round(1.6 / self.settings.precision**2))
        while mixture.is_reachable and additional_count > 0:
            batches = self.batches.run_toys(draw_log_weights, additional_count)
            log_weights, toy_count = np.concatenate([log_weights, *batches]), toy_count + additional_count
            if len(log_weights) < 20:
                break
            total = float(special.logsumexp(log_weights))
            error = math.sqrt(max(np.exp(2 * (log_weights - total)).sum() - 1 / toy_count, 0))
            estimate = PValue(min(0.0, total - math.log(toy_count)), error)
            if error <= self.settings.precision or (toy_count == _MAX_TILTED_TOYS and error < 0.2):
                return estimate
            additional_count = min(
                self._count_additional_toys(toy_count, estimate), 4 * toy_count, _MAX_TILTED_TOYS - toy_count
            )
        return self.compute_bound(statistic)

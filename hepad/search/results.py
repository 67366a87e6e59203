"""The stored results of one method. Their field names are JSON keys."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from hepad.analysis.variable import Variable
from hepad.core.types import Array, Interval
from hepad.search.combination.era_excess import EraExcess
from hepad.search.decorrelation.sculpting_record import SculptingTest
from hepad.search.independence.shape import JetMassSample
from hepad.search.selections import Selection
from hepad.stats.bumphunter import Bump, BumpHunt, Histogram, Tomography
from hepad.stats.checks import Check
from hepad.stats.result import Exclusion, SpectrumSearch
from hepad.stats.significance import PValue

NO_EXCESS = PValue(0.0)
_VERSION_1_VARIABLE = Variable("mass", "GeV")  # of a record that names none


@dataclass(frozen=True)
class ConstantCutResult:
    """The constant-cut procedure (arXiv:2305.15179) at the same percentile. It is not calibrated."""

    bump: Bump
    global_p: PValue
    sculpting: float


@dataclass(frozen=True)
class RunnerUp:
    """A test of a scan that shares few of its events with any more significant one."""

    description: str
    window: Interval
    observed: int
    expected: float
    local: PValue


@dataclass(frozen=True)
class ScanSurvey:
    """An overview of all the tests of one scan."""

    test_count: int
    runners_up: tuple[RunnerUp, ...]
    tomography: Tomography  # the lowest local p-value of any selection, in each window
    grid_positions: Array  # (hypothesis, 2), of those that lie on a two-dimensional grid
    grid_log_p: Array  # the lowest local p-value at each of those positions


@dataclass(frozen=True)
class DoubleTagSummary:
    """What a test against the background of independent jets adds to its spectrum."""

    hypothesis: str  # in words
    test_count: int  # of its trial
    non_closure: float  # the factor on the prediction
    non_closure_error: float  # relative
    activity_class_count: int
    jet_masses: JetMassSample | None = None  # None below 3 sigma global


@dataclass(frozen=True)
class SelectionResult:
    """One spectrum, or the best of one scan's, with its significance and the checks of its background."""

    selection: str  # in words
    hunt: BumpHunt
    checks: tuple[Check, ...]
    rows: Array | None = None  # of the selected events in the feature table; None for the whole channel
    sculpting: float | None = None  # Jensen-Shannon distance from the uncut spectrum
    classic: ConstantCutResult | None = None
    masses: dict[str, float] = field(default_factory=dict)  # medians of the events in a scan's window
    definition: Selection | None = None  # None for the whole channel
    peak_mass: float | None = None  # fitted; None below 3 sigma global
    further: tuple[SelectionResult, ...] = ()  # the other separate excesses of the same trial
    exclusions: tuple[Exclusion, ...] = ()  # bins that were left out
    survey: ScanSurvey | None = None
    eras: tuple[EraExcess, ...] = ()  # its own first, then each other that has a background for its window
    trials_weight: float = 1.0  # among the trials of its method and channel
    double_tag: DoubleTagSummary | None = None
    known_process: str = ""  # the Standard Model process that explains the excess
    known: tuple[SelectionResult, ...] = ()  # the excesses of the same trial with a `known_process`
    sculpting_test: SculptingTest | None = None  # of a peak in a selection on a score or a user's feature
    sculpted_peaks: tuple[SculptingTest, ...] = ()  # of the whole trial; they are no excesses

    @classmethod
    def from_search(cls, selection: str, search: SpectrumSearch, **fields: Any) -> SelectionResult:
        """Return the result of the `search` in the spectrum of `selection`, with these other `fields`."""
        leading, *further = (
            cls(
                selection, test.hunt, test.checks, peak_mass=test.mass, exclusions=search.exclusions, **fields
            )
            for test in search.tests
        )
        return replace(leading, further=tuple(further))

    @property
    def is_spread(self) -> bool:
        """Whether this is an excess of double tags with no peak in the searched mass."""
        return self.double_tag is not None and bool(self.masses) and self.peak_mass is None

    @property
    def has_peak(self) -> bool:
        """False for an excess that grows towards high mass, or that is spread over the masses."""
        return not (self.is_spread or self.hunt.is_tail)

    @property
    def failures(self) -> list[Check]:
        """The checks that failed."""
        return [check for check in self.checks if not check.passed]

    @property
    def validated_p_value(self) -> PValue:
        """The global p-value, or 1 if a check fails."""
        return NO_EXCESS if self.failures else self.hunt.global_p


@dataclass(frozen=True)
class ScoreSummary:
    """The distribution of a score, its training, and how much cuts on it sculpt the spectrum."""

    distribution: Histogram
    histories: list[dict[str, list[float]]]  # of each fold
    percentiles: Array
    sculpting_flat: Array
    sculpting_constant: Array
    drift: dict[str, float]  # for a frozen model: each input's Kolmogorov distance from the training data


@dataclass(frozen=True)
class ChannelResult:
    """One method's tests in one channel. Each of `tests` is one trial."""

    channel: str
    tests: tuple[SelectionResult, ...]
    ranking: Array | None = None  # rows of the feature table, the most signal-like first
    scores: ScoreSummary | None = None
    variable: Variable = _VERSION_1_VARIABLE
    features: tuple[str, ...] = ()  # the columns that the method used
    excluded_features: dict[str, str] = field(default_factory=dict)  # the reason for each
    era: str = ""

    def iterate_results(self) -> Iterator[SelectionResult]:
        """Yield each of `tests`, and its further excesses."""
        for test in self.tests:
            yield from (test, *test.further)

    @property
    def is_notable(self) -> bool:
        """Whether a report draws it: it is of a main mass, or else has an excess or a failed check."""
        tests = self.iterate_results()
        return self.variable.role == "main" or any(
            test.failures or test.hunt.global_p.verdict != "none" for test in tests
        )

    @property
    def best(self) -> SelectionResult:
        """The result with the smallest validated p-value."""
        return min(self.iterate_results(), key=lambda test: test.validated_p_value.log_p)


@dataclass(frozen=True)
class MethodResult:
    """One method's results in every channel."""

    method: str
    channels: tuple[ChannelResult, ...]
    left_out: dict[str, str]  # the reason, for each channel that the method could not run on
    channel_weights: tuple[float, ...] = (2.0, 1.0)  # trials weights; the default is format version 1's
    # Those whose channels share events, so that their p-values may not be combined.
    overlapping_quantities: tuple[str, ...] = ()
    # A scorer's ranking of each region with several variables, in place of one for each of its channels.
    region_rankings: dict[str, Array] = field(default_factory=dict)

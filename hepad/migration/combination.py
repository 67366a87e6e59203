"""The combination of a hunt's tests as release 0.1.0 computed it on loading. It must never change."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from scipy import special

_METHOD_WEIGHTS = {"scan": 3.0}  # 1 for any other
_CHANNEL_WEIGHTS = {"dijet": 2.0, "trijet": 1.0}  # for a record without `channel_weights`
_COMBINED_WEIGHT = 0.5
_EVIDENCE_Z = 3
_NO_EXCESS = {"log_p": 0.0, "relative_error": 0.0, "is_bound": False}


@dataclass(frozen=True)
class _Test:
    """One stored `SelectionResult`, with its indices and a p-value that is corrected for some trials."""

    record: dict[str, Any]
    method: str
    channel_index: int
    trial_index: int
    test_index: int  # in its channel, counting the further excesses
    p_value: dict[str, Any]
    combined: bool = False

    @property
    def is_valid(self) -> bool:
        return all(
            check["value"] is not None and check["value"] <= check["limit"] for check in self.record["checks"]
        )

    @property
    def is_claim(self) -> bool:
        return self.is_valid and _is_evidence(self.log_p)

    @property
    def log_p(self) -> float:
        return self.p_value["log_p"]

    @property
    def uncorrected_log_p(self) -> float:
        return self.record["hunt"]["global_p"]["log_p"]

    @property
    def window(self) -> list[float]:
        return self.record["hunt"]["bump"]["ranges"][0]

    def to_reference(self) -> dict[str, Any]:
        """Return the JSON object of a `FindingReference`."""
        return {
            "method": self.method,
            "channel_index": self.channel_index,
            "test_index": self.test_index,
            "global_p": self.p_value,
            "combined": self.combined,
        }


def add_findings(hunt: dict[str, Any]) -> dict[str, Any]:
    """Return the record `hunt` with the key `findings`."""
    results = [result for result in hunt["results"] if result["channels"]]
    by_method = [_combine_channels(result) for result in results]
    leading = _combine_methods(by_method)
    findings = {
        "leading": leading.to_reference(),
        "by_method": [test.to_reference() for test in by_method],
        "excesses": [test.to_reference() for test in _list_excesses(results, leading)],
    }
    return hunt | {"findings": findings}


def _list_tests(result: dict[str, Any], channel_index: int) -> list[_Test]:
    """Return the tests of one channel. An invalid one has a p-value of 1."""
    tests: list[_Test] = []
    for trial_index, trial in enumerate(result["channels"][channel_index]["tests"]):
        for record in (trial, *trial.get("further", ())):
            test = _Test(record, result["method"], channel_index, trial_index, len(tests), _NO_EXCESS)
            tests.append(replace(test, p_value=record["hunt"]["global_p"]) if test.is_valid else test)
    return tests


def _get_channel_weights(result: dict[str, Any]) -> list[float]:
    if "channel_weights" in result:
        return result["channel_weights"][: len(result["channels"])]
    return [_CHANNEL_WEIGHTS[channel["channel"]] for channel in result["channels"]]


def _combine_trials(tests: Sequence[_Test]) -> _Test:
    best_tests = [
        min((test for test in tests if test.trial_index == index), key=lambda test: test.log_p)
        for index in range(tests[-1].trial_index + 1)
    ]
    return _select_leading(best_tests, [1.0] * len(best_tests))


def _combine_channels(result: dict[str, Any]) -> _Test:
    channels = [_list_tests(result, index) for index in range(len(result["channels"]))]
    candidates = [_combine_trials(tests) for tests in channels]
    weights = _get_channel_weights(result)
    if len(channels) > 1:
        candidates.append(_apply_fisher_combination(candidates))
        weights.append(_COMBINED_WEIGHT)
    leading = _select_leading(candidates, weights)
    strongest = min((test for tests in channels for test in tests), key=lambda test: test.uncorrected_log_p)
    return leading if strongest.is_valid or leading.is_claim else strongest


def _combine_methods(tests: Sequence[_Test]) -> _Test:
    leading = _select_leading(tests, [_METHOD_WEIGHTS.get(test.method, 1.0) for test in tests])
    strongest = min(tests, key=lambda test: test.uncorrected_log_p)
    is_unexplained = not strongest.is_valid and _is_evidence(strongest.uncorrected_log_p)
    return strongest if is_unexplained and not leading.is_claim else leading


def _list_excesses(results: Sequence[dict[str, Any]], leading: _Test) -> list[_Test]:
    total_weight = sum(_METHOD_WEIGHTS.get(result["method"], 1.0) for result in results)
    candidates = []
    for result in results:
        method_weight = _METHOD_WEIGHTS.get(result["method"], 1.0)
        weights = _get_channel_weights(result)
        channel_total = sum(weights) + (_COMBINED_WEIGHT if len(weights) > 1 else 0)
        for index, weight in enumerate(weights):
            trial_count = len(result["channels"][index]["tests"])
            trials = trial_count * channel_total / weight * total_weight / method_weight
            for test in _list_tests(result, index):
                if test.record is leading.record:
                    candidates.append(leading)
                else:
                    candidates.append(_correct_for_trials(test, trials) if trials > 1 else test)
    listed: list[_Test] = []
    for test in sorted(candidates, key=lambda test: test.log_p):
        if test.is_claim and not any(_is_same_excess(test, other) for other in listed):
            listed.append(test)
    return listed


def _is_same_excess(first: _Test, second: _Test) -> bool:
    if len({(test.method, test.channel_index, test.trial_index) for test in (first, second)}) == 1:
        return False
    lows, highs = zip(first.window, second.window, strict=True)
    return max(lows) - min(highs) < min(highs[0] - lows[0], highs[1] - lows[1]) / 2


def _select_leading(tests: Sequence[_Test], weights: Sequence[float]) -> _Test:
    corrected = [
        _correct_for_trials(test, sum(weights) / weight) for test, weight in zip(tests, weights, strict=True)
    ]
    best = min(corrected, key=lambda test: test.log_p)
    valid = [test for test in tests if test.is_valid]
    return replace(valid[0], p_value=best.p_value) if valid and not best.is_valid else best


def _correct_for_trials(test: _Test, trials: float) -> _Test:
    """Apply Sidak's correction."""
    if test.log_p < -30:
        log_p = test.log_p + math.log(trials)
    else:
        log_p = math.log(-special.expm1(special.xlog1py(trials, -math.exp(test.log_p))))
    return replace(test, p_value=test.p_value | {"log_p": log_p})


def _apply_fisher_combination(tests: Sequence[_Test]) -> _Test:
    best = min(tests, key=lambda test: test.log_p)
    lows, highs = zip(*(test.window for test in tests), strict=True)
    if max(lows) >= min(highs) or not all(test.is_valid for test in tests):
        return replace(best, p_value=_NO_EXCESS)
    statistic = -sum(test.log_p for test in tests)
    log_p = 0.0
    if statistic > 0:
        terms = [k * math.log(statistic) - math.lgamma(k + 1) for k in range(len(tests))]
        log_p = float(special.logsumexp(terms)) - statistic
    p_value = {
        "log_p": log_p,
        "relative_error": sum(test.p_value["relative_error"] ** 2 for test in tests) ** 0.5,
        "is_bound": any(test.p_value["is_bound"] for test in tests),
    }
    return replace(best, p_value=p_value, combined=True)


def _is_evidence(log_p: float) -> bool:
    return -float(special.ndtri_exp(log_p)) >= _EVIDENCE_Z

"""The learning-rate schedule that the torch and the NumPy trainings share."""

_WARM_UP_FRACTION = 0.1


def compute_rate_factor(step_index: int, step_count: int) -> float:
    """Return the factor on the learning rate, which rises linearly to about 1 and then falls towards 0."""
    return min((step_index + 1) / (_WARM_UP_FRACTION * step_count), 1 - step_index / step_count)

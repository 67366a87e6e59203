"""The mean AUCs of Burlina, Joshi and Wang, "Where's Wally Now?" (CVPR 2019), each with its 95% margin."""

_COLUMNS = (("cifar10", "miso"), ("cifar10", "simo"), ("in125", "in125"))  # image set and protocol
_TABLE = {
    "svm/gap512": ((0.577, 0.118), (0.685, 0.091), (0.624, 0.129)),
    "svm/multi": ((0.593, 0.069), (0.732, 0.050), (0.576, 0.129)),
    "envelope/gap512": ((0.541, 0.113), (0.720, 0.093), (0.628, 0.146)),
    "envelope/multi": ((0.553, 0.089), (0.717, 0.064), (0.570, 0.139)),
    "forest/gap512": ((0.538, 0.117), (0.671, 0.082), (0.544, 0.124)),
    "forest/multi": ((0.537, 0.056), (0.675, 0.063), (0.532, 0.126)),
    "lof/gap512": ((0.622, 0.058), (0.632, 0.079), (0.504, 0.111)),
    "lof/multi": ((0.603, 0.040), (0.678, 0.057), (0.525, 0.124)),
    "svm/gan": ((0.563, 0.146), (0.628, 0.127), (0.579, 0.072)),
    "ganomaly": ((0.532, 0.129), (0.623, 0.109), (0.571, 0.078)),
    "dgan": ((0.490, 0.031), (0.450, 0.113), (0.479, 0.030)),
    "egan": ((0.466, 0.125), (0.418, 0.095), (0.482, 0.074)),
}


def get_published_aucs(image_set: str, protocol: str) -> dict[str, tuple[float, float]]:
    """Return the paper's (AUC, margin) by method; empty if it did not run `protocol` on `image_set`."""
    if (image_set, protocol) not in _COLUMNS:
        return {}
    column = _COLUMNS.index((image_set, protocol))
    return {row: aucs[column] for row, aucs in _TABLE.items()}

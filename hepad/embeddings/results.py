"""The stored results of the image benchmark."""

from dataclasses import dataclass

from hepad.embeddings.complexity import Complexity
from hepad.embeddings.protocols import Problem
from hepad.scoring.metrics import Roc


@dataclass(frozen=True)
class Example:
    """A test image, for a gallery."""

    label: str
    thumbnail: str  # a JPEG file, in base 64


@dataclass(frozen=True)
class Trial:
    """The result of one method, named by `row`, on one problem."""

    row: str
    problem: Problem
    roc: Roc
    complexity: Complexity | None  # in the method's embedding, where it has one
    least_novel: list[Example]  # both by rising score, and empty except for a network's first method
    most_novel: list[Example]


@dataclass(frozen=True)
class Evaluation:
    """The trials of the methods that use one network."""

    classes: int
    training_images: int
    test_images: int
    training_steps: int | None  # of a generative model
    trials: list[Trial]

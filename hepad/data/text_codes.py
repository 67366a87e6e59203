"""Text values as integers, so that a feature table holds only numbers. Only their equality has a meaning."""

import hashlib
import unicodedata
from collections.abc import Sequence

import numpy as np

from hepad.core.types import Array

_CODE_BYTES = 6  # exact in double precision


def encode_text(text: str) -> int:
    """Return the code of `text` without its padding. It is the same for every input and Unicode form."""
    data = unicodedata.normalize("NFKC", text).strip().rstrip("\0").encode(errors="surrogateescape")
    return int.from_bytes(hashlib.blake2b(data, digest_size=_CODE_BYTES).digest())


def encode_texts(texts: Sequence[str]) -> Array:
    """Return `encode_text` of each of `texts`, as int64."""
    codes = {text: encode_text(text) for text in set(texts)}
    return np.array([codes[text] for text in texts], np.int64)

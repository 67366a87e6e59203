"""Locating a pretrained network's files. Only safetensors are read: other formats can run code."""

from pathlib import Path

from hepad.core.cache import ensure_writable_cache
from hepad.core.errors import InputError
from hepad.embeddings.catalogue import Backbone

ensure_writable_cache()  # the hub's client reads the location of its cache on import


def find_weights(backbone: Backbone, weights_directory: Path | None) -> Path:
    """Return the directory that holds the files of `backbone`.

    That is the subdirectory of `weights_directory` with the repository's name, else `weights_directory`
    itself. If `weights_directory` is None, the files come from `download_weights`.
    """
    if weights_directory is None:
        return download_weights(backbone)
    subdirectory = weights_directory / Path(backbone.repository).name
    directory = subdirectory if subdirectory.is_dir() else weights_directory
    for name in backbone.files:
        if not (directory / name).is_file():
            raise InputError(f"{subdirectory}: no {name}; put the files of {backbone.repository} there")
    return directory


def download_weights(backbone: Backbone) -> Path:
    """Return the directory of the pinned revision of `backbone` in the Hugging Face cache.

    Missing files are downloaded. Cached ones need no network, since the revision is a commit hash.
    """
    from huggingface_hub import hf_hub_download

    try:
        paths = [
            hf_hub_download(backbone.repository, name, revision=backbone.revision) for name in backbone.files
        ]
    except Exception as error:  # the hub passes on its HTTP clients' errors, which have no common base class
        raise InputError(
            f"cannot download {backbone.repository} ({type(error).__name__}): "
            "set `weights_folder` or --weights to a directory that holds its files"
        ) from None
    return Path(paths[0]).parent

"""The objects of an HDF5 file, through soft and external links, and checks that their data exist."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from hepad.core.errors import InputError
from hepad.data.names import is_weight_name
from hepad.data.paths import open_for_library


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    """Open `path` for reading, without a lock if the file system, as on many farms, has none."""
    with open_for_library(path) as source, h5py.File(source, "r", locking="best-effort") as file:
        yield file


def list_nodes(path: Path, file: h5py.File) -> dict[str, h5py.HLObject]:
    """Return the groups and datasets of `file` under each of their names. Raise if a link has no target."""
    return dict(_walk_group(path, file, "", (file["/"],)))


def require_readable(path: Path, dataset: h5py.Dataset) -> None:
    """Raise if `dataset` needs a missing filter, or is virtual and HDF5 would fill in missing data."""
    pipeline = dataset.id.get_create_plist()
    for code, *_ in map(pipeline.get_filter, range(pipeline.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            raise InputError(
                f"{path}: {dataset.name}: compressed with HDF5 filter {code}, which is not installed; "
                "add it to HDF5_PLUGIN_PATH, or save the file with gzip or Blosc"
            )
    if dataset.is_virtual:
        _require_virtual_sources(path, dataset)


def _walk_group(
    path: Path, group: h5py.Group, prefix: str, ancestors: tuple[h5py.Group, ...]
) -> Iterator[tuple[str, h5py.HLObject]]:
    for key in group:
        link, node = group.get(key, getlink=True), group.get(key)
        is_external = isinstance(link, h5py.ExternalLink)
        if node is None:
            target = f"{link.filename}:{link.path}" if is_external else link.path
            raise InputError(f"{path}: {prefix}{key} is a link to {target}, which is missing")
        yield prefix + key, node
        if is_external and node.name != "/":  # the weights of linked events need not be linked too
            weights = (name for name in node.parent if is_weight_name(name) and name not in group)
            yield from ((prefix + name, node.parent[name]) for name in weights)
        if isinstance(node, h5py.Group) and node not in ancestors:
            yield from _walk_group(path, node, f"{prefix}{key}/", (*ancestors, node))


def _require_virtual_sources(path: Path, dataset: h5py.Dataset) -> None:
    container, mapped_count = Path(dataset.file.filename), 0
    for virtual_space, file_name, name, source_space in dataset.virtual_sources():
        cause = f"{path}: {dataset.name} is a virtual dataset, and its source {file_name}:{name}"
        # HDF5 searches in this order; "." is the file that holds the virtual dataset.
        candidates = container.parent / file_name, container.parent / Path(file_name).name, Path(file_name)
        source_path = container if file_name == "." else next(filter(Path.is_file, candidates), None)
        if source_path is None:
            raise InputError(f"{cause} is missing")
        with open_hdf5(source_path) as file:
            if not isinstance(source := file.get(name), h5py.Dataset):
                raise InputError(f"{cause} is missing")
            require_readable(path, source)
            value_count = _count_selected(virtual_space, dataset)
            if _count_selected(source_space, source) < value_count:
                raise InputError(f"{cause} has the shape {source.shape}, which is too small")
        mapped_count += value_count
    if mapped_count < dataset.size:
        raise InputError(
            f"{path}: {dataset.name} is a virtual dataset, and only {mapped_count:,} of its "
            f"{dataset.size:,} values have a source"
        )


def _count_selected(space: h5py.h5s.SpaceID, dataset: h5py.Dataset) -> int:
    """Return the number of values that `space` selects in `dataset`, or 0 if it extends beyond it."""
    if space.get_select_type() == h5py.h5s.SEL_ALL:
        return dataset.size
    if space.is_regular_hyperslab() and any(
        h5py.h5s.UNLIMITED in part for part in space.get_regular_hyperslab()
    ):
        return dataset.size  # an unlimited mapping grows with its source
    _, last = space.get_select_bounds()
    is_inside = all(index < size for index, size in zip(last, dataset.shape, strict=True))
    return space.get_select_npoints() if is_inside else 0

"""ROOT trees and RNTuples."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import awkward as ak
import uproot

from hepad.data.formats.awkward import convert_awkward, flatten_fields, get_column_kind
from hepad.data.location import SourceLocation, select_object
from hepad.data.names import is_weight_name
from hepad.data.root_file import list_objects, open_root
from hepad.data.settings import ColumnRequest, InputSettings
from hepad.data.store import ColumnChunk, ColumnKind, ColumnStore

_DEFAULT_TREES = ("Delphes", "Events", "CollectionTree", "EventData")  # the last two are xAOD's
_ANONYMOUS_COLLECTION = re.compile(r"^_collection\d+\.")  # holds the lists of NanoAOD as an RNTuple
_NUMBER_VECTOR = re.compile(r"[\w:]*(vector|RVec)<(float|double)>")


class _Leaf(NamedTuple):
    branch: Any
    fields: tuple[str, ...]  # within the branch's records
    kind: ColumnKind


class RootStore(ColumnStore):
    """The branches of `tree`, and the event weights of those of `other_trees` that are its friends."""

    def __init__(self, path: Path, tree: Any, other_trees: dict[str, Any]) -> None:
        self.path, self._event_count, self._leaves = path, tree.num_entries, _list_leaves(tree)
        for tree_name, other in other_trees.items():
            leaves = _list_leaves(other) if other.num_entries == tree.num_entries else {}
            # A tree that repeats most of the branches is another sample, of the same size.
            if 2 * len(leaves.keys() & self._leaves.keys()) <= len(self._leaves):
                self._leaves |= {
                    f"{tree_name}/{name}": leaves[name] for name in filter(is_weight_name, leaves)
                }
        self.kinds = {name: leaf.kind for name, leaf in self._leaves.items()}

    def count_events(self) -> int:
        return self._event_count

    def read_columns(self, names: Sequence[str], rows: range, chunk_size: int) -> Iterator[ColumnChunk]:
        for span in self.split_rows(rows, chunk_size):
            columns = {}
            for name in names:
                branch, fields, _ = self._leaves[name]
                array = branch.array(entry_start=span.start, entry_stop=span.stop)
                columns[name] = convert_awkward(array[*fields] if fields else array)
            yield ColumnChunk(SourceLocation(self.path, span), columns)


@contextmanager
def open_file(path: Path, settings: InputSettings, request: ColumnRequest) -> Iterator[ColumnStore]:
    """Open the tree `settings.tree` of the ROOT file at `path`, or else its usual or only tree."""
    with open_root(path) as file:
        names = list_objects(file, "TTree", "TNtuple*", "ROOT::RNTuple")
        default = next((name for name in _DEFAULT_TREES if name in names), None)
        selected = select_object(path, "tree", names, settings.tree or default)
        yield RootStore(path, file[selected], {name: file[name] for name in names if name != selected})


def _list_leaves(tree: Any) -> dict[str, _Leaf]:
    if not isinstance(tree, uproot.behaviors.TTree.TTree):
        return _list_rntuple_leaves(tree)
    leaves: dict[str, _Leaf] = {}
    for branch in tree.itervalues(recursive=True):  # a sub-branch has its parent's name in its name
        interpretation = branch.interpretation
        if isinstance(interpretation, uproot.AsDtype) and (fields := interpretation.to_dtype.names):
            leaves |= {f"{branch.name}.{field}": _Leaf(branch, (field,), "number") for field in fields}
        elif not branch.branches:
            leaves[branch.name] = _Leaf(branch, (), _get_branch_kind(branch))
    return leaves


def _list_rntuple_leaves(rntuple: Any) -> dict[str, _Leaf]:
    form, _ = rntuple.to_akform()
    return {
        _ANONYMOUS_COLLECTION.sub("", name): _Leaf(rntuple[name], (), get_column_kind(column))
        for name, column in flatten_fields(ak.Array(form.length_zero_array()))
    }


def _get_branch_kind(branch: Any) -> ColumnKind:
    if isinstance(branch.interpretation, uproot.AsStrings):
        return "text"
    is_jagged = isinstance(branch.interpretation, uproot.AsJagged)
    content = branch.interpretation.content if is_jagged else branch.interpretation
    if isinstance(content, uproot.interpretation.numerical.Numerical):
        depth = is_jagged + len(content.to_dtype.shape)
        return "number" if depth == 0 else "list" if depth == 1 else "other"
    return "list" if _NUMBER_VECTOR.fullmatch(branch.typename) else "other"

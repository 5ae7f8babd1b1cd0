"""Spares a commit the work on snapshots that it leaves alone.

PyIceberg copies, parses and writes a table's whole history in each commit. Snapshots and log
entries are frozen, so copies can share them, and their JSON can be kept beside them.
"""

from __future__ import annotations

import functools
import json
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, SupportsIndex

from pyiceberg.table.metadata import TableMetadata
from pyiceberg.typedef import IcebergBaseModel

from floeberg import _native

# The lists that only grow, by their keys in the file.
_GROWING = {"snapshots": "snapshots", "snapshot-log": "snapshot_log"}
# PyIceberg writes the same in another way: nothing for -1, and `source-id` for one id.
_RESPELLED = ("current-snapshot-id", "source-ids")
_SHARED = (*_GROWING.values(), "metadata_log", "schemas", "partition_specs")


class History(list[Any]):
    """A list that knows the JSON of its first items. A deep copy or a pickle is a plain list."""

    # The items that `text` stands for, with commas between them.
    known: tuple[Any, ...] = ()
    text = ""
    # On a table's schemas: gives the keys of its metadata file that PyIceberg's model lacks.
    lost_keys: Callable[[], list[str]] = list

    @classmethod
    def of(cls, items: Iterable[Any], earlier: object) -> Any:
        history = cls(items)
        if isinstance(earlier, History):
            vars(history).update(vars(earlier))
        return history

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return list, (list(self),)


class _Shared(History):
    """Stands in for a list while PyIceberg updates the metadata, and copies it deeply."""

    def __add__(self, other: Any) -> Any:
        return _Shared.of([*self, *other], self)

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        return _Shared(found) if isinstance(key, slice) else found

    def __deepcopy__(self, memo: Any) -> Any:
        return History.of(self, self)


def sharing(metadata: TableMetadata) -> TableMetadata:
    """A copy whose deep copies have lists of their own, of the same items."""
    lists = {name: _Shared.of(it := getattr(metadata, name), it) for name in _SHARED}
    return metadata.model_copy(update=lists)


def parse(
    text: str, by_pyiceberg: Callable[[str], TableMetadata], earlier: TableMetadata | None
) -> TableMetadata:
    """Where the file's history begins as that of `earlier` did, only the rest is parsed."""
    members = dict(_native.json_members(text) or ())
    items = {key: it[1:-1].strip() for key in _GROWING if (it := members.get(key, ""))[:1] == "["}
    reused: dict[str, tuple[Any, ...]] = {}
    for key, stored in items.items():
        old = getattr(earlier, _GROWING[key], None)
        if isinstance(old, History) and old.known and stored.startswith(old.text):
            reused[key] = old.known
            members[key] = f"[{stored[len(old.text) :].lstrip().removeprefix(',')}]"
    metadata = by_pyiceberg(_joined(members) if reused else text)
    lists = {}
    for key, stored in items.items():
        history = lists[_GROWING[key]] = History(
            [*reused.get(key, ()), *getattr(metadata, _GROWING[key])]
        )
        history.known, history.text = tuple(history), stored
    lists["schemas"] = schemas = History(metadata.schemas)
    head = {key: text for key, text in members.items() if key not in _GROWING}
    schemas.lost_keys = functools.cache(lambda: _lost_keys(head, metadata))
    return metadata.model_copy(update=lists)


def _lost_keys(members: dict[str, str], metadata: TableMetadata) -> list[str]:
    def lost(stored: Any, kept: Any) -> Iterator[str]:
        if isinstance(stored, list) and isinstance(kept, list):
            for pair in zip(stored, kept, strict=False):
                yield from lost(*pair)
        elif isinstance(stored, dict) and isinstance(kept, dict):
            for key, value in stored.items():
                if key in kept:
                    yield from lost(value, kept[key])
                elif value not in (None, []) and key not in _RESPELLED:
                    yield key

    kept = IcebergBaseModel.model_dump_json(metadata, exclude=set(_GROWING.values()))
    return sorted(set(lost(json.loads(_joined(members)), json.loads(kept))))


def dump(metadata: TableMetadata, **options: Any) -> str:
    """The metadata's JSON. Only what is new to its history is encoded."""
    begun = {
        key: it for key, name in _GROWING.items() if _begins_as_known(it := getattr(metadata, name))
    }
    rest = metadata.model_copy(
        update={_GROWING[key]: it[len(it.known) :] for key, it in begun.items()}
    )
    # By the base class, since V3's own method refuses.
    members = dict(_native.json_members(IcebergBaseModel.model_dump_json(rest, **options)) or ())
    for key, history in begun.items():
        text = ",".join(filter(None, [history.text, members[key][1:-1]]))
        history.known, history.text, members[key] = tuple(history), text, f"[{text}]"
    return _joined(members)


def _begins_as_known(items: object) -> bool:
    if not isinstance(items, History) or len(items) < len(items.known):
        return False
    return all(map(operator.is_, items, items.known))


def _joined(members: dict[str, str]) -> str:
    parts = [part for key, text in members.items() for part in (",", json.dumps(key), ":", text)]
    return "".join(["{", *parts[1:], "}"])

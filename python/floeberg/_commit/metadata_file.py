"""Parses and writes a table's metadata file, without the work on the history that stays the same.

Beside each metadata object that came from a file, that file's text is kept. A commit parses only
the snapshots that its handle lacks, and writes the others back as the text that they were.
"""

from __future__ import annotations

import itertools
import json
import operator
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from pyiceberg.table.metadata import TableMetadata
from pyiceberg.typedef import IcebergBaseModel

from floeberg import _native

# The lists that grow with the history: their keys in the file, and their names in the model.
_HISTORIES = {"snapshots": "snapshots", "snapshot-log": "snapshot_log"}
# PyIceberg writes nothing for -1, and `source-id` for one id. V1's keys are copies of others.
_NEEDLESS_KEYS = ("current-snapshot-id", "source-ids", "schema", "partition-spec")


class _Items(NamedTuple):
    objects: tuple[Any, ...]
    # Their JSON, with commas between them.
    text: str


class _Text(NamedTuple):
    histories: dict[str, _Items]
    # The JSON of each other member. None while an update has no file yet.
    others: dict[str, str] | None
    # The file's location, if it is known.
    location: str | None = None


# By the `id` of a metadata object, for as long as it lives.
_texts: dict[int, _Text] = {}


def _keep(metadata: TableMetadata, text: _Text) -> None:
    if id(metadata) not in _texts:
        weakref.finalize(metadata, _texts.pop, id(metadata), None)
    _texts[id(metadata)] = text


def note_location(metadata: TableMetadata, location: str) -> None:
    """Notes the file that the metadata has just been parsed from, or stored in."""
    if text := _texts.get(id(metadata)):
        _texts[id(metadata)] = text._replace(location=location)


def text_at(location: str, metadata: TableMetadata) -> str | None:
    """The file's text, if this metadata is from there. Iceberg never changes such a file."""
    text = _texts.get(id(metadata))
    if text is None or text.location != location or text.others is None:
        return None
    return _joined(text.others | {key: f"[{it.text}]" for key, it in text.histories.items()})


def note_update(metadata: TableMetadata, base: TableMetadata) -> None:
    if metadata is not base and (text := _texts.get(id(base))):
        _keep(metadata, _Text(text.histories, None))


def parse(
    text: str, by_pyiceberg: Callable[[str], TableMetadata], earlier: TableMetadata | None
) -> TableMetadata:
    """Where the file's history begins as that of `earlier` did, only the rest is parsed."""
    members = dict(_native.json_members(text) or ())
    stored = {
        key: it[1:-1].strip() for key in _HISTORIES if (it := members.get(key, ""))[:1] == "["
    }
    others = {key: it for key, it in members.items() if key not in stored}
    known = _texts[id(earlier)].histories if id(earlier) in _texts else {}
    reused = {key: it for key, it in known.items() if stored.get(key, "").startswith(it.text)}
    for key, items in reused.items():
        members[key] = f"[{stored.get(key, '')[len(items.text) :].lstrip().removeprefix(',')}]"
    metadata = by_pyiceberg(_joined(members) if reused else text)
    for key, items in reused.items():
        getattr(metadata, _HISTORIES[key])[:0] = items.objects
    histories = {
        key: _Items(tuple(getattr(metadata, _HISTORIES[key])), stored[key]) for key in stored
    }
    _keep(metadata, _Text(histories, others))
    return metadata


def dump(metadata: TableMetadata, *, exclude_none: bool = True, **more: int) -> str:
    """The metadata's JSON, with `more` members. An update's old history is not encoded again."""
    text = _texts.get(id(metadata))
    known = text.histories if text and text.others is None else {}
    lists = {key: getattr(metadata, name) for key, name in _HISTORIES.items()}
    begun = {key: _known_start(lists[key], known.get(key, _Items((), ""))) for key in lists}
    new = {_HISTORIES[key]: lists[key][len(begun[key].objects) :] for key in lists}
    # By the base class, since V3's own method refuses.
    encoded = IcebergBaseModel.model_dump_json(metadata.model_copy(update=new), exclude_none)
    members = dict(_native.json_members(encoded) or ()) | {key: str(it) for key, it in more.items()}
    histories = {
        key: _Items(tuple(lists[key]), ",".join(filter(None, [start.text, members[key][1:-1]])))
        for key, start in begun.items()
    }
    _keep(metadata, _Text(histories, {key: it for key, it in members.items() if key not in lists}))
    return _joined(members | {key: f"[{items.text}]" for key, items in histories.items()})


def _known_start(objects: Sequence[Any], known: _Items) -> _Items:
    """As many of the first objects as have their text among the known ones."""
    if len(objects) >= len(known.objects) and all(map(operator.is_, objects, known.objects)):
        return known
    pairs = zip(known.objects, _native.json_items(f"[{known.text}]") or (), strict=True)
    texts = {id(it): text for it, text in pairs}
    start = tuple(itertools.takewhile(lambda it: id(it) in texts, objects))
    return _Items(start, ",".join(texts[id(it)] for it in start))


def keys_lost_by(metadata: TableMetadata, read_file: Callable[[], TableMetadata]) -> list[str]:
    """The keys of the metadata's file that PyIceberg's model lacks, and so would not write back.

    `read_file` is for metadata that was parsed without floeberg.
    """
    if id(metadata) not in _texts and (text := _texts.get(id(parsed := read_file()))):
        _keep(metadata, text)
        metadata = parsed
    if id(metadata) not in _texts or (others := _texts[id(metadata)].others) is None:
        return []
    kept = IcebergBaseModel.model_dump_json(
        metadata, exclude={*_HISTORIES.values(), "metadata_log"}
    )
    # These hold the user's own keys, which a caller may have changed in place.
    stored = {key: it for key, it in others.items() if key not in ("properties", "metadata-log")}
    return sorted(set(_lost_keys(json.loads(_joined(stored)), json.loads(kept))))


def _lost_keys(stored: Any, kept: Any) -> Iterator[str]:
    if isinstance(stored, list) and isinstance(kept, list):
        for pair in zip(stored, kept, strict=False):
            yield from _lost_keys(*pair)
    elif isinstance(stored, dict) and isinstance(kept, dict):
        for key, value in stored.items():
            if key in kept:
                yield from _lost_keys(value, kept[key])
            elif value not in (None, []) and key not in _NEEDLESS_KEYS:
                yield key


def _joined(members: dict[str, str]) -> str:
    parts = [part for key, text in members.items() for part in (",", json.dumps(key), ":", text)]
    return "".join(["{", *parts[1:], "}"])

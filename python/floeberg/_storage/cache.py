"""The process's cache of manifests, and who may share what in it."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import weakref
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING

from floeberg import _native

if TYPE_CHECKING:
    from pyiceberg.io import FileIO

_DEFAULT_MEGABYTES = "256"

# The cache, by the value of `FLOEBERG_CACHE_MB`. There is one at most.
_caches: dict[str, _native.Cache] = {}
# By `id`, for as long as the object lives. An id may be used again, but no number is.
_numbers: dict[int, int] = {}
_counter = itertools.count()
_is_bypassed = ContextVar("is_bypassed", default=False)


def clear_cache() -> None:
    """Forget the manifests that plans have kept in memory."""
    _caches.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=clear_cache)


@contextlib.contextmanager
def bypassed() -> Iterator[None]:
    token = _is_bypassed.set(True)
    try:
        yield
    finally:
        _is_bypassed.reset(token)


def current() -> _native.Cache:
    if _is_bypassed.get():
        return _native.Cache(0)
    setting = os.environ.get("FLOEBERG_CACHE_MB") or _DEFAULT_MEGABYTES
    if (cache := _caches.get(setting)) is None:
        try:
            cache = _native.Cache(int(float(setting) * 2**20))
        except (ValueError, OverflowError):
            raise ValueError(
                f"FLOEBERG_CACHE_MB must be a number, 0 or more, not {setting!r}"
            ) from None
        _caches.clear()
        _caches[setting] = cache
    return cache


def scope_of(io: FileIO) -> str:
    """A key that is equal for `FileIO`s which are sure to have the same credentials."""
    from floeberg._bridge.file_systems import is_stock

    properties = sorted((key, _spelled(it)) for key, it in getattr(io, "properties", {}).items())
    owner = type(io).__name__ if is_stock(io) else _number_of(io)
    return hashlib.sha256(repr((owner, properties)).encode()).hexdigest()[:32]


def _spelled(value: object) -> str | int:
    return repr(value) if isinstance(value, str | int | float | None) else _number_of(value)


def _number_of(value: object) -> int:
    if id(value) not in _numbers:
        try:
            weakref.finalize(value, _numbers.pop, id(value), None)
        except TypeError:  # Nothing tells when it is gone, so it equals nothing.
            return next(_counter)
    return _numbers.setdefault(id(value), next(_counter))

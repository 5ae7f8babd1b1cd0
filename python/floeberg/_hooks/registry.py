"""Switches the hooks on and off, and tells which are on."""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
import warnings
from contextvars import ContextVar
from typing import Any, get_args

from floeberg._bridge import compat, patching
from floeberg._bridge.hooks import COMMIT_GROUPS, HOOKS, Group, Hook, Original
from floeberg._native import UnsupportedManifestError

_ALL_GROUPS: frozenset[Group] = frozenset(get_args(Group))

# PyIceberg's own deletes lose other rows on floeberg's plans than on their own. So whenever one of
# these calls is left to PyIceberg, it runs without the groups that would change what it reads.
_DELETING_HOOKS = ("delete_rows", "upsert")
_OFF_WHILE_PYICEBERG_DELETES: frozenset[Group] = frozenset({"planning", "rows", "commits"})
_is_pyiceberg_deleting = ContextVar("is_pyiceberg_deleting", default=False)

_selected: frozenset[Group] = frozenset()
# For each untested version that was met: the groups that failed its self-test, and why.
_failures: dict[str, dict[Group, str]] = {}


def install(*, write: bool = True) -> None:
    """Route PyIceberg's reading, planning, inspecting and committing to floeberg.

    It holds for the whole process, and the last call decides.

    Args:
        write: With `False`, all writes and commits are left to PyIceberg, with its faults.

    Example:
        >>> floeberg.install()
        >>> rows = table.scan(row_filter="id >= 2").to_arrow()
    """
    importlib.import_module("pyiceberg.manifest")
    _import_hooked_modules()
    enable(write=write)
    _failed_groups()


def uninstall() -> None:
    """Give PyIceberg its own functions back."""
    _select(frozenset())


def status() -> dict[str, str]:
    """Tell of each hook that it is "on", or "off: " and why."""
    return {hook.name: _status(hook) for hook in HOOKS}


def enable(*, write: bool) -> None:
    """Like `install`, but only for the modules of PyIceberg that are imported already."""
    _select(_ALL_GROUPS if write else _ALL_GROUPS - COMMIT_GROUPS)


def _select(groups: frozenset[Group]) -> None:
    global _selected
    _selected = groups
    handlers = {
        hook.name: patching.Handler(functools.partial(_handle, hook), hook.name in _DELETING_HOOKS)
        for hook in HOOKS
        if hook.group in groups or (groups and hook.name in _DELETING_HOOKS)
    }
    patching.set_handlers(handlers)


def _import_hooked_modules() -> None:
    for hook in HOOKS:
        # PyArrow is optional, and an untested PyIceberg may have moved the module.
        with contextlib.suppress(ImportError):
            importlib.import_module(hook.module)


@functools.cache
def _serving(group: Group, name: str) -> Original:
    """Imported on the first call: PyIceberg may still be in the middle of its own imports."""
    function: Original = getattr(importlib.import_module(f"floeberg._hooks.{group}"), name)
    return function


def _handle(hook: Hook, call: patching.Call) -> Any:
    original, args, kwargs, is_known = call
    if is_known and not _obstacle(hook.group):
        try:
            return _serving(hook.group, hook.name)(original, *args, **kwargs)
        except compat.LeftToPyIcebergError:
            pass
        except UnsupportedManifestError:
            # A newer PyIceberg may well support it.
            if compat.is_tested():
                raise
    if hook.name not in _DELETING_HOOKS:
        return original(*args, **kwargs)
    token = _is_pyiceberg_deleting.set(True)
    try:
        return original(*args, **kwargs)
    finally:
        _is_pyiceberg_deleting.reset(token)


def _obstacle(group: Group) -> str | None:
    """Why the group is off, if it is."""
    if group not in _selected:
        return "commits are left to PyIceberg" if _selected else "not installed"
    if _is_pyiceberg_deleting.get() and group in _OFF_WHILE_PYICEBERG_DELETES:
        return "PyIceberg is deleting rows by itself"
    if compat.is_tested():
        return None
    if "pyiceberg" not in sys.modules:
        return "pyiceberg is not imported yet"
    if group in COMMIT_GROUPS:
        tested = ", ".join(compat.TESTED_VERSIONS)
        return f"PyIceberg {compat.version()} is not a tested version ({tested})"
    return _failed_groups().get(group)


def _failed_groups() -> dict[Group, str]:
    """On an untested version, the first call runs the self-test and warns of what is off."""
    version = compat.version()
    if compat.is_tested() or version in _failures:
        return _failures.get(version, {})
    # All calls go to their originals meanwhile, which gives the test PyIceberg's own answers.
    _failures[version] = dict.fromkeys(_ALL_GROUPS, "the self-test has not finished")
    _import_hooked_modules()
    try:
        from floeberg._hooks import self_test

        _failures[version] = self_test.failures()
    except Exception as error:
        _failures[version] = dict.fromkeys(_ALL_GROUPS, f"the self-test failed: {error!r}")
    reasons: dict[str, list[str]] = {}
    for hook in HOOKS:
        if hook.group in _selected and (state := _status(hook)) != "on":
            reasons.setdefault(state.removeprefix("off: "), []).append(hook.name)
    if reasons:
        lines = [f"{', '.join(names)}: {reason}" for reason, names in reasons.items()]
        warnings.warn(
            "\n  ".join(["some of floeberg is off", *lines]), RuntimeWarning, stacklevel=3
        )
    return _failures[version]


def _status(hook: Hook) -> str:
    obstacle = _obstacle(hook.group) or patching.obstacle(hook)
    return f"off: {obstacle}" if obstacle else "on"

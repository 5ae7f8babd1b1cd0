"""Puts the hooks into PyIceberg, takes them out, and tells which are on."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import itertools
import sys
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple, get_args
from weakref import WeakSet

from floeberg._bridge import compat
from floeberg._bridge.hooks import (
    COMMIT_GROUPS,
    HOOKS,
    SHIELDED_GROUPS,
    SHIELDS,
    Group,
    Hook,
    Original,
)
from floeberg._native import UnsupportedManifestError

_ALL_GROUPS: frozenset[Group] = frozenset(get_args(Group))

_selected: frozenset[Group] = frozenset()
_routed: WeakSet[Original] = WeakSet()
_suspended: ContextVar[frozenset[Group]] = ContextVar("suspended", default=frozenset())
_in_maintenance = ContextVar("in_maintenance", default=False)
# For each untested version that was met: the groups that failed its self-test, and why.
_failures: dict[str, dict[Group, str]] = {}


def install(*, write: bool = True) -> None:
    """Route PyIceberg's reading, planning, inspecting and committing to floeberg.

    With `write=False`, commits are left to PyIceberg. The last call decides.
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


@contextlib.contextmanager
def committing() -> Iterator[None]:
    """Lets a maintenance job commit through floeberg's metadata hooks, whatever is installed."""
    for hook in (hook for hook in HOOKS if hook.group == "metadata"):
        importlib.import_module(hook.module)
        target = _find(hook)
        if target and target.function not in _routed and not _misfit(hook, target.function):
            # It passes all other calls on, and goes with the next `uninstall`.
            target.replace(_route(hook, target.function))
    token = _in_maintenance.set(True)
    try:
        yield
    finally:
        _in_maintenance.reset(token)


def apply(module: str) -> None:
    """Bring the hooks in one imported module to the selected state."""
    for hook in HOOKS:
        if hook.module != module or (target := _find(hook)) is None:
            continue
        is_wanted = hook.group in _selected or (bool(_selected) and hook.name in SHIELDS)
        if target.function in _routed and not is_wanted:
            target.replace(target.function.__wrapped__)
        elif (
            target.function not in _routed
            and is_wanted
            and (hook.name in SHIELDS or not _misfit(hook, target.function))
        ):
            target.replace(_route(hook, target.function))


def _select(groups: frozenset[Group]) -> None:
    global _selected
    _selected = groups
    for module in {hook.module for hook in HOOKS} & sys.modules.keys():
        apply(module)


def _import_hooked_modules() -> None:
    for hook in HOOKS:
        # PyArrow is optional, and an untested PyIceberg may have moved the module.
        with contextlib.suppress(ImportError):
            importlib.import_module(hook.module)


class _Target(NamedTuple):
    owner: Any
    name: str
    function: Any

    def replace(self, function: Original) -> None:
        is_static = isinstance(inspect.getattr_static(self.owner, self.name), staticmethod)
        setattr(self.owner, self.name, staticmethod(function) if is_static else function)


def _find(hook: Hook) -> _Target | None:
    for target in hook.targets:
        owner: Any = sys.modules.get(hook.module)
        class_name, _, name = target.rpartition(".")
        if class_name:
            owner = getattr(owner, class_name, None)
        if callable(function := getattr(owner, name, None)):
            return _Target(owner, name, function)
    return None


def _known_parameters(hook: Hook, function: Original) -> list[str] | None:
    """The function's leading parameters that floeberg knows, unless every call needs others."""
    parameters = inspect.signature(function).parameters
    expected = ["self", *hook.parameters] if "self" in parameters else hook.parameters
    pairs = zip(parameters, expected, strict=False)
    known = [name for name, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)]
    others = [parameter for name, parameter in parameters.items() if name not in known]
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return (
        None if any(it.default is it.empty and it.kind not in variadic for it in others) else known
    )


def _misfit(hook: Hook, function: Original) -> str | None:
    """Why the hook cannot stand in for this function, if it cannot."""
    name = hook.targets[0].rpartition(".")[-1]
    home = getattr(function, "__globals__", {}).get("__name__", "")
    if not home.startswith("pyiceberg."):
        return f"something else has replaced {name}"
    if _known_parameters(hook, function) is None:
        return f"{name} has unknown parameters in PyIceberg {compat.version()}"
    return None


def _serving(hook: Hook) -> Original:
    function: Original = getattr(
        importlib.import_module(f"floeberg._hooks.{hook.group}"), hook.name
    )
    return function


def _route(hook: Hook, original: Original) -> Original:
    # Imported on the first call: PyIceberg may still be in the middle of its own imports.
    serve = functools.cache(lambda: _serving(hook))
    known = [] if _misfit(hook, original) else _known_parameters(hook, original) or []
    keywords = frozenset(known)

    @functools.wraps(original)
    def routed(*args: Any, **kwargs: Any) -> Any:
        # A name imported from PyIceberg while the hook was on outlives `uninstall`.
        if len(args) <= len(known) and kwargs.keys() <= keywords and not _obstacle(hook.group):
            try:
                return serve()(original, *args, **kwargs)
            except compat.LeftToPyIcebergError:
                pass
            except UnsupportedManifestError:
                # A newer PyIceberg may well support it.
                if compat.is_tested():
                    raise
        if hook.name not in SHIELDS:
            return original(*args, **kwargs)
        token = _suspended.set(SHIELDED_GROUPS)
        try:
            return original(*args, **kwargs)
        finally:
            _suspended.reset(token)

    _routed.add(routed)
    return routed


def _obstacle(group: Group) -> str | None:
    """Why the group is off, if it is."""
    if group not in _selected and not (group == "metadata" and _in_maintenance.get()):
        return "commits are left to PyIceberg" if _selected else "not installed"
    if group in _suspended.get():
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


def _is_routed(function: Any) -> bool:
    # Another library may have wrapped the hook since.
    while function not in _routed and hasattr(function, "__wrapped__"):
        function = function.__wrapped__
    return function in _routed


def _status(hook: Hook) -> str:
    if obstacle := _obstacle(hook.group):
        return f"off: {obstacle}"
    if hook.module not in sys.modules:
        return f"off: {hook.module} is not imported yet"
    if (target := _find(hook)) is None:
        return f"off: PyIceberg {compat.version()} has no {hook.targets[0]}"
    if _is_routed(target.function):
        return "on"
    return f"off: {_misfit(hook, target.function) or f'{hook.module} was reloaded'}"

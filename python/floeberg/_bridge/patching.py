"""Replaces PyIceberg's functions while something has a use for that, and puts them back after."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import itertools
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any, NamedTuple
from weakref import WeakSet

from floeberg._bridge import compat
from floeberg._bridge.hooks import HOOKS, Hook, Original


class Call(NamedTuple):
    """One call of a function that floeberg has replaced."""

    original: Original
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    # Whether floeberg knows the function, and all of these arguments.
    is_known: bool


class Handler(NamedTuple):
    handle: Callable[[Call], Any]
    # Whether it wants the calls of a function that floeberg does not know, too.
    takes_any_function: bool


_lock = threading.RLock()
_routed: WeakSet[Original] = WeakSet()
# By the hooks' names: what `install` has asked for, and how many calls have borrowed each.
_handlers: dict[str, Handler] = {}
_borrowers: Counter[str] = Counter()
_borrowed: ContextVar[Mapping[str, Original]] = ContextVar("borrowed", default=MappingProxyType({}))


def set_handlers(handlers: Mapping[str, Handler]) -> None:
    """Routes these hooks for the whole process, in the modules that are imported already."""
    global _handlers
    with _lock:
        _handlers = dict(handlers)
        for hook in HOOKS:
            _update(hook)


def update_module(module: str) -> None:
    """Routes a module's hooks, after it has been imported or reloaded."""
    for hook in HOOKS:
        if hook.module == module:
            _update(hook)


@contextlib.contextmanager
def borrowed(**functions: Original) -> Iterator[None]:
    """Has these functions serve the hooks of their names, for this thread and this block alone."""
    hooks = [hook for hook in HOOKS if hook.name in functions]
    for hook in hooks:
        importlib.import_module(hook.module)

    def count(step: int) -> None:
        with _lock:
            for hook in hooks:
                _borrowers[hook.name] += step
                _update(hook)

    token = _borrowed.set(functions)
    count(1)
    try:
        yield
    finally:
        count(-1)
        _borrowed.reset(token)


def obstacle(hook: Hook) -> str | None:
    """Why calls do not reach the hook, if they do not."""
    if hook.module not in sys.modules:
        return f"{hook.module} is not imported yet"
    if (target := _find(hook)) is None:
        return f"PyIceberg {compat.version()} has no {hook.targets[0]}"
    function = target.function
    # Another library may have wrapped the hook since.
    while function not in _routed and hasattr(function, "__wrapped__"):
        function = function.__wrapped__
    if function in _routed:
        return _misfit(hook, function.__wrapped__)
    return _misfit(hook, target.function) or f"{hook.module} was reloaded"


def is_pyicebergs(function: Any) -> bool:
    """Whether it is PyIceberg's own function, or floeberg's stand-in for one."""
    home = getattr(function, "__globals__", {}).get("__name__", "")
    return bool(home.startswith("pyiceberg.") or home == __name__)


class _Target(NamedTuple):
    owner: Any
    name: str
    function: Any

    def replace(self, function: Original) -> None:
        kind = type(inspect.getattr_static(self.owner, self.name))
        setattr(
            self.owner, self.name, kind(function) if kind in (staticmethod, property) else function
        )


def _find(hook: Hook) -> _Target | None:
    for target in hook.targets:
        owner: Any = sys.modules.get(hook.module)
        class_name, _, name = target.rpartition(".")
        if class_name:
            owner = getattr(owner, class_name, None)
        found = getattr(owner, name, None)
        if callable(function := found.fget if isinstance(found, property) else found):
            return _Target(owner, name, function)
    return None


def _update(hook: Hook) -> None:
    if (target := _find(hook)) is None:
        return
    handler = _handlers.get(hook.name)
    is_wanted = handler is not None or _borrowers[hook.name] > 0
    if target.function in _routed:
        if not is_wanted:
            target.replace(target.function.__wrapped__)
    elif is_wanted and (
        not _misfit(hook, target.function) or (handler and handler.takes_any_function)
    ):
        target.replace(_route(hook, target.function))


def _route(hook: Hook, original: Original) -> Original:
    known = [] if _misfit(hook, original) else _known_parameters(hook, original) or []
    keywords = frozenset(known)

    # A name that was imported from PyIceberg meanwhile keeps this function for good.
    @functools.wraps(original)
    def routed(*args: Any, **kwargs: Any) -> Any:
        is_known = len(args) <= len(known) and kwargs.keys() <= keywords
        if is_known and (serve := _borrowed.get().get(hook.name)):
            return serve(original, *args, **kwargs)
        if handler := _handlers.get(hook.name):
            return handler.handle(Call(original, args, kwargs, is_known))
        return original(*args, **kwargs)

    _routed.add(routed)
    return routed


def _known_parameters(hook: Hook, function: Original) -> list[str] | None:
    """The function's leading parameters that floeberg knows, unless every call needs others."""
    parameters = inspect.signature(function).parameters
    expected = ["self", *hook.parameters] if "self" in parameters else hook.parameters
    pairs = zip(parameters, expected, strict=False)
    known = [name for name, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)]
    others = [parameter for name, parameter in parameters.items() if name not in known]
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    needs_others = any(it.default is it.empty and it.kind not in variadic for it in others)
    return None if needs_others else known


def _misfit(hook: Hook, function: Original) -> str | None:
    """Why the hook cannot stand in for this function, if it cannot."""
    name = hook.targets[0].rpartition(".")[-1]
    if not is_pyicebergs(function):
        return f"something else has replaced {name}"
    if _known_parameters(hook, function) is None:
        return f"{name} has unknown parameters in PyIceberg {compat.version()}"
    return None

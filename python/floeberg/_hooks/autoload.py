"""With FLOEBERG set, `_floeberg_start` imports this as Python starts.

It imports nothing of PyIceberg itself, but hooks each module when the program does.
"""

import os
import sys
import warnings
from collections.abc import Sequence
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from floeberg._bridge import patching
from floeberg._bridge.hooks import HOOKS
from floeberg._hooks import registry


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if all(hook.module != name for hook in HOOKS):
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec and spec.loader:
                spec.loader = _HookingLoader(spec.loader)
                return spec
        return None


class _HookingLoader(Loader):
    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        patching.update_module(module.__name__)


_setting = os.environ.get("FLOEBERG", "")
if _setting.lower() in ("1", "true", "write", "read"):
    sys.meta_path.insert(0, _Finder())
    registry.enable(write=_setting.lower() != "read")
else:
    _message = f"FLOEBERG={_setting!r} means nothing, so floeberg is off: use 1, read or 0"
    warnings.warn(_message, RuntimeWarning, stacklevel=1)

"""PyIceberg's work on a table's files, in Rust: planning, reading, writing and maintenance."""

import importlib
import warnings
from types import ModuleType
from typing import TYPE_CHECKING

from floeberg import _native, manifest
from floeberg._api.files import read_manifest, read_manifest_list
from floeberg._api.maintenance import (
    expire_snapshots,
    health,
    maintain,
    remove_orphan_files,
    rewrite_data_files,
    rewrite_manifests,
)
from floeberg._api.tables import explain, files, plan, reachable_files
from floeberg._hooks.registry import install, status, uninstall
from floeberg._native import (
    ArrowStream,
    CorruptManifestError,
    ManifestError,
    ManifestLimitError,
    UnsupportedManifestError,
)
from floeberg._results import (
    Advice,
    CompactionResult,
    ExpireResult,
    Explanation,
    Health,
    MaintenanceResult,
    OrphanResult,
    RewriteResult,
)
from floeberg._storage.cache import clear_cache

__version__ = _native.VERSION

__all__ = [
    "Advice",
    "ArrowStream",
    "CompactionResult",
    "CorruptManifestError",
    "ExpireResult",
    "Explanation",
    "Health",
    "MaintenanceResult",
    "ManifestError",
    "ManifestLimitError",
    "OrphanResult",
    "RewriteResult",
    "UnsupportedManifestError",
    "clear_cache",
    "expire_snapshots",
    "explain",
    "files",
    "health",
    "install",
    "maintain",
    "manifest",
    "plan",
    "reachable_files",
    "read_manifest",
    "read_manifest_list",
    "remove_orphan_files",
    "rewrite_data_files",
    "rewrite_manifests",
    "status",
    "uninstall",
]

if _native.DEBUG_BUILD:
    warnings.warn("this is a debug build of floeberg, and slow", RuntimeWarning, stacklevel=2)

if TYPE_CHECKING:
    from floeberg import pyiceberg as pyiceberg
else:

    def __getattr__(name: str) -> ModuleType:
        # Imported on first use, since it needs PyIceberg.
        if name == "pyiceberg":
            return importlib.import_module("floeberg.pyiceberg")
        raise AttributeError(f"module 'floeberg' has no attribute {name!r}")

"""PyIceberg's two read functions, with its own signatures and classes."""

from floeberg._api.records import fetch_manifest_entry, read_manifest_list

__all__ = ["fetch_manifest_entry", "read_manifest_list"]

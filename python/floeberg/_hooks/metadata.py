"""What a catalog without a server does to a table's metadata."""

from floeberg._commit.catalog import (
    parse_metadata,
    read_metadata,
    update_in_catalog,
    write_metadata,
)

__all__ = ["parse_metadata", "read_metadata", "update_in_catalog", "write_metadata"]

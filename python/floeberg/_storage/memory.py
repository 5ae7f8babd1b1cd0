"""What a call has fetched or written, so that it asks the store for no byte twice."""

from __future__ import annotations

from typing import NamedTuple

from floeberg._bridge.types import FileRequest

# Fewer held bytes within a range are fetched again, since leaving them out takes one more request.
_BYTES_WORTH_A_REQUEST = 512 << 10


class _Range(NamedTuple):
    start: int
    end: int
    # It comes short where the file ends.
    data: bytes


class Memory:
    """Holds whole files and ranges until its room is used up. Iceberg never changes a file."""

    def __init__(self, room: int) -> None:
        self.room = room
        self._files: dict[str, bytes] = {}
        self._ranges: dict[str, list[_Range]] = {}

    def hold_file(self, location: str, data: bytes) -> bool:
        """Tells whether the file is held now."""
        if location not in self._files and self._take_room(data):
            self._files[location] = data
        return location in self._files

    def hold(self, request: FileRequest, data: bytes) -> None:
        location, start = request["location"], request["start"]
        if start is None:
            self.hold_file(location, data)
        elif self._take_room(data):
            held = _Range(start, start + (request["length"] or 0), data)
            self._ranges.setdefault(location, []).append(held)

    def split(self, request: FileRequest) -> list[bytes | FileRequest]:
        """The request's parts in order: the bytes that are held, and requests for the others."""
        location, start = request["location"], request["start"]
        whole = self._files.get(location)
        if start is None:
            return [request if whole is None else whole]
        end = start + (request["length"] or 0)
        if whole is not None:
            return [whole[start:end]]

        parts: list[bytes | FileRequest] = []
        for held in sorted(self._ranges.get(location, ()), key=lambda it: it.start):
            first = max(held.start, start)
            last = min(held.end, end)
            is_in_the_middle = start < first and last < end
            if first >= last or (is_in_the_middle and last - first < _BYTES_WORTH_A_REQUEST):
                continue
            if start < first:
                parts.append(FileRequest(location=location, start=start, length=first - start))
            parts.append(held.data[first - held.start : last - held.start])
            start = last
        if start < end:
            parts.append(FileRequest(location=location, start=start, length=end - start))
        return parts

    def _take_room(self, data: bytes) -> bool:
        fits = len(data) <= self.room
        if fits:
            self.room -= len(data)
        return fits

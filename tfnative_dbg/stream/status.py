"""What a sender reports in stream.json, for each server."""

from typing import TypedDict


class LinkStatus(TypedDict):
    # Why the server cannot be reached at present.
    error: str | None
    dropped_values: int
    dropped_records: int

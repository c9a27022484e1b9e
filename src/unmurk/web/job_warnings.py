"""Passing the warnings about an upload on to its client, who cannot see the server's log."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_MAX_WARNINGS = 8
_MAX_LENGTH = 200


class JobWarnings(logging.Handler):
    """Sorts logged warnings by the upload's folder that they name, whichever thread logs them."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._by_folder: dict[str, list[str]] = {}

    @contextmanager
    def about(self, folder: Path) -> Iterator[list[str]]:
        """Yield a list that gathers the warnings about files in `folder`, without that path."""
        prefix = f"{folder}{os.sep}"
        try:
            yield self._by_folder.setdefault(prefix, [])
        finally:
            del self._by_folder[prefix]

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        for prefix, warnings in self._by_folder.copy().items():
            if prefix in message and len(warnings) < _MAX_WARNINGS:
                warnings.append(message.replace(prefix, "")[:_MAX_LENGTH])

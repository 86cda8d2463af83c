"""A scratch file that can be read while it is still being written, in any order."""

import os
import tempfile
import threading
from bisect import bisect_left, bisect_right

from tryout_quantizer.stores.base import Bytes


class Spool:
    def __init__(self) -> None:
        # Nameless, so that not even a kill leaves it behind.
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._edges: list[int] = []  # the start and the end of each stretch that is written
        self._error: BaseException | None = None
        self._changed = threading.Condition()

    def write(self, start: int, data: Bytes) -> None:
        end = start + len(data)
        with self._changed:
            self._file.seek(start)
            self._file.write(data)
            self._file.flush()
            first, last = bisect_left(self._edges, start), bisect_right(self._edges, end)
            self._edges[first:last] = [edge for edge, at in ((start, first), (end, last)) if at % 2 == 0]
            self._changed.notify_all()

    def read(self, start: int, size: int) -> bytes:
        """Waits until the bytes are there."""
        with self._changed:
            self._changed.wait_for(lambda: self._error or not size or self._holds(start, start + size))
        if self._error:
            raise self._error
        return os.pread(self._file.fileno(), size, start)

    def abort(self, error: BaseException) -> None:
        """Every read raises this from now on, also those that are waiting."""
        with self._changed:
            self._error = self._error or error
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self.abort(InterruptedError("the job is over"))
            self._file.close()

    def _holds(self, start: int, end: int) -> bool:
        after = bisect_right(self._edges, start)
        return after % 2 == 1 and end <= self._edges[after]

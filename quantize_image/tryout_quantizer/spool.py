"""A scratch file that can be read while it is still being written."""

import os
import tempfile
import threading

from tryout_quantizer.stores.base import Bytes


class Spool:
    def __init__(self) -> None:
        # Nameless, so that not even a kill leaves it behind.
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._size = 0
        self._error: BaseException | None = None
        self._changed = threading.Condition()

    def append(self, data: Bytes) -> None:
        self._file.write(data)
        self._file.flush()
        with self._changed:
            self._size += len(data)
            self._changed.notify_all()

    def read(self, start: int, size: int) -> bytes:
        """Waits until the bytes are there."""
        with self._changed:
            self._changed.wait_for(lambda: self._error or start + size <= self._size)
        if self._error:
            raise self._error
        return os.pread(self._file.fileno(), size, start)

    def abort(self, error: BaseException) -> None:
        """Every read raises this from now on, also those that are waiting."""
        with self._changed:
            self._error = self._error or error
            self._changed.notify_all()

    def close(self) -> None:
        self.abort(InterruptedError("the job is over"))
        self._file.close()

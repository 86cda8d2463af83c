"""Quantize, serve, check and retire submitted language models.

The names in `__all__` are the public API, which docs/python.md describes. Each is imported when it is first
used, since Airflow imports this package whenever it parses a DAG.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from tryout._moved import MOVED
from tryout_quantizer._old_paths import keep_old_paths

keep_old_paths(MOVED)

if TYPE_CHECKING:
    from tryout.cli.connection import connect
    from tryout.clients.tryout_api import TryoutApi
    from tryout.domain.errors import (
        ForbiddenError,
        InvalidFieldsError,
        NotFoundError,
        PermanentError,
        RefusedError,
        TimeIsUpError,
        TransientError,
        TryoutError,
    )
    from tryout.domain.lifecycle import Status
    from tryout.domain.record import Record
    from tryout.domain.replies import Message
    from tryout.measuring.evaluation.suite_files import read_suite_file

__all__ = [
    "ForbiddenError",
    "InvalidFieldsError",
    "Message",
    "NotFoundError",
    "PermanentError",
    "Record",
    "RefusedError",
    "Status",
    "TimeIsUpError",
    "TransientError",
    "TryoutApi",
    "TryoutError",
    "connect",
    "read_suite_file",
]

_MODULES = {
    **dict.fromkeys(__all__, "domain.errors"),
    "Message": "domain.replies",
    "Record": "domain.record",
    "Status": "domain.lifecycle",
    "TryoutApi": "clients.tryout_api",
    "connect": "cli.connection",
    "read_suite_file": "measuring.evaluation.suite_files",
}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

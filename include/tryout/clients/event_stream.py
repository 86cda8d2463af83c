"""Read server-sent events, with the keep-alives, line ends and wrong labels that proxies add."""

import asyncio
import codecs
import json
import re
from collections.abc import AsyncIterator

import aiohttp
import msgspec

from tryout.domain.errors import InferenceError

DONE = b"[DONE]"

_STREAMS = ("text/event-stream", "application/x-ndjson")
_FIELD = re.compile(rb"\s*(data|event|id|retry)?:")
_KEEP_ALIVE = re.compile(rb'null|:.*|["\[]?(ping|keep.?alive|heartbeat)?["\]]?', re.IGNORECASE)
_LINES_A_TURN = 32  # of a stream that comes in a burst, before other requests get theirs
_SECONDS_AFTER_DONE = 0.25  # for late token counts, and for the end that lets the connection be used again
_check_json = msgspec.json.Decoder(msgspec.Raw).decode


async def opening_of(response: aiohttp.ClientResponse) -> tuple[bytes, bool]:
    """What had to be read to tell whether it is a stream, and whether it is."""
    if response.content_type in _STREAMS:
        return b"", True
    start = b""
    while len(start) < 4096 and len(start.lstrip()) < 8 and (piece := await response.content.readany()):
        start += piece
    return start, bool(_FIELD.match(start.removeprefix(codecs.BOM_UTF8)))


async def events(response: aiohttp.ClientResponse, start: bytes, largest: int) -> AsyncIterator[bytes]:
    """Each event's data, be it a chunk, an error as JSON, or DONE."""
    reader, limit = _Events(largest), None
    piece = start or await response.content.readany()
    piece = piece.removeprefix(codecs.BOM_UTF8)
    while True:
        for number, line in enumerate(reader.lines(piece), start=1):
            if data := reader.add(line):
                if data == DONE:
                    limit = limit or asyncio.get_running_loop().time() + _SECONDS_AFTER_DONE
                yield data
            if number % _LINES_A_TURN == 0:
                await asyncio.sleep(0)
        if not piece:
            return
        piece = await (_late_piece(response, limit) if limit else response.content.readany())


async def _late_piece(response: aiohttp.ClientResponse, limit: float) -> bytes:
    """The answer is whole, whether the connection then stays open or is cut."""
    try:
        async with asyncio.timeout_at(limit):
            return await response.content.readany()
    except (TimeoutError, aiohttp.ClientError):
        return b""


class _Events:
    """aiohttp's own lines are too short for a prompt's log-probabilities."""

    def __init__(self, largest: int) -> None:
        self._largest, self._name, self._after_return = largest, b"", False
        self._line, self._data = bytearray(), bytearray()

    def lines(self, piece: bytes) -> list[bytes]:
        """An empty piece is the end, which closes the last line and event."""
        if not piece:
            return [bytes(self._line), b""]
        piece = piece.removeprefix(b"\n") if self._after_return else piece
        self._after_return, lines = piece.endswith(b"\r"), piece.splitlines()
        rest = lines.pop() if lines and not piece.endswith((b"\n", b"\r")) else b""
        if lines and self._line:
            lines[0], self._line = bytes(self._line + lines[0]), bytearray()
        self._line += rest
        if len(self._line) + len(self._data) > self._largest:
            raise InferenceError(f"a body of over {self._largest // 2**20} MiB")
        return lines

    def add(self, line: bytes) -> bytes | None:
        if not line:
            return self._finish(bytes(self._data).strip())
        field, _, value = (b"data", b"", line) if line.startswith(b"{") else line.partition(b":")
        value = value.strip()
        if field in (b"event", b"error"):  # llama.cpp sends its errors in a field of that name
            self._name = value if field == b"event" else field
        if field not in (b"data", b"error"):
            # A server that fails before it streams may send one JSON body, over many lines.
            self._data += line if self._data and line.startswith((b" ", b"\t", b"}")) else b""
            return None
        # Not all servers put an empty line after an event, so one that is whole does not wait for it.
        if not self._data and (value == DONE or _is_json(value) or _KEEP_ALIVE.fullmatch(value)):
            return self._finish(value)
        self._data += value + b"\n"
        return None

    def _finish(self, data: bytes) -> bytes | None:
        name, self._name = self._name, b""
        self._data.clear()
        if name == b"error" and not re.match(rb'\{\s*"error"', data):
            return json.dumps({"error": data.decode(errors="replace") or "unexplained"}).encode()
        return None if _KEEP_ALIVE.fullmatch(data) or (name and _KEEP_ALIVE.fullmatch(name)) else data


def _is_json(data: bytes) -> bool:
    try:
        _check_json(data)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True

"""The conversations that a model is scored on: the shipped ones, or the operator's JSON Lines or CSV."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from tryout.clients.documents import open_document
from tryout.clients.json_files import json_values, starts_as_json
from tryout.clients.tables import csv_rows, decode
from tryout.domain.errors import RefusedError
from tryout.domain.fields import field_problems
from tryout.domain.replies import Message

Conversation = list[Message]

SHIPPED = Path(__file__).with_name("model-written-conversations.jsonl")

_LARGEST_FILE = 16 * 2**20
_CONVERSATION = TypeAdapter(Conversation)


def load_conversations(location: str | None, s3_client: Any = None) -> list[Conversation]:
    location = location or str(SHIPPED)
    data = open_document(location, s3_client).read(_LARGEST_FILE + 1)
    try:
        if data is None:
            raise ValueError("there is no such file")
        if len(data) > _LARGEST_FILE:
            raise ValueError(f"it is over {_LARGEST_FILE // 2**20} MiB")
        text = decode(data)  # no code page is guessed: a wrong one would garble every prompt
        rows = _json_rows(text) if starts_as_json(text) else _csv_rows(text)
        conversations = [_conversation(line, row) for line, row in rows]
        if not conversations:
            raise ValueError("it holds none")
    except ValueError as error:
        raise RefusedError(f"The conversations in {location} cannot be read: {error}.") from None
    return conversations


def _json_rows(text: str) -> Iterator[tuple[int, Any]]:
    """A list holds either rows, or the turns of one conversation."""
    for start_of_list, group in groupby(json_values(text), key=lambda found: found.start_of_list):
        rows = [(found.line, found.value) for found in group]
        if start_of_list is not None and all(isinstance(row, dict) and "role" in row for _, row in rows):
            rows = [(rows[0][0], {"messages": [turn for _, turn in rows]})]
        yield from rows


def _csv_rows(text: str) -> Iterator[tuple[int, Any]]:
    for line, row in csv_rows(text, lambda names: names.count("prompt") == 1, "one column named prompt"):
        yield line, {name: row.get(name) for name in ("prompt", "system")}


def _conversation(line: int, row: Any) -> Conversation:
    if not isinstance(row, dict) or not (row.get("messages") or row.get("prompt")):
        raise ValueError(f"line {line} has no prompt and no messages")
    turns = row.get("messages") or [
        {"role": role, "content": row[name]}
        for role, name in (("system", "system"), ("user", "prompt"))
        if row.get(name)
    ]
    try:
        messages = _CONVERSATION.validate_python(turns, extra="ignore")
    except ValidationError as error:
        problem = field_problems(error.errors())[0]
        raise ValueError(f"line {line}, message {problem.field}: {problem.message}") from None
    messages = [
        Message(role=turn.role, content=turn.content.strip()) for turn in messages if turn.content.strip()
    ]
    if not messages or messages[-1].role != "user":
        raise ValueError(f"line {line} does not end with a user's message")
    return messages

"""Read one cell of a suite's file, so that CSV and JSON give the same. A ValueError goes on from its line."""

import ast
import json
import unicodedata
import warnings
from contextlib import suppress
from typing import Any

from tryout.domain.replies import LONGEST_TEXT, Message, Role

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "model"), "assistant"),
}


def is_blank(cell: Any) -> bool:
    """0 and false are answers."""
    return cell is None or cell == [] or (isinstance(cell, str) and not cell.strip())


def text_of(cell: Any, column: str) -> str:
    if isinstance(cell, dict | list):
        raise ValueError(
            f"has {'a list' if isinstance(cell, list) else 'an object'} as its {column}, not text"
        )
    text = "" if cell is None else json.dumps(cell) if isinstance(cell, bool) else str(cell)
    if len(text) > LONGEST_TEXT:
        raise ValueError(f"has over {LONGEST_TEXT:,} characters in its {column}")
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.encode(errors="replace").decode())  # half a surrogate pair
    return text.replace("\r\n", "\n").strip()


def written_out(cell: Any) -> Any:
    """The list or object that a cell spells in JSON, or as pandas writes it. Any other stays as it is."""
    if isinstance(cell, str) and (text := cell.strip())[:1] + text[-1:] in ("[]", "{}"):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
        with (
            suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
            warnings.catch_warnings(action="ignore"),
        ):
            # NumPy writes ['a' 'b'], which Python would read as one text.
            if len(text) <= LONGEST_TEXT and "' '" not in text:
                return json.loads(json.dumps(ast.literal_eval(text)))
    return cell


def is_conversation(cell: Any) -> bool:
    return isinstance(cell, list) and all(isinstance(turn, dict) for turn in cell) and bool(cell)


def turns_of(cell: Any, column: str) -> list[Message]:
    """A text is a user's turn."""
    if is_blank(cell):
        return []
    if not isinstance(cell, list):
        return [Message(role="user", content=text_of(cell, column))]
    if not is_conversation(cell):
        raise ValueError(f"has a list as its {column}, but not of turns with a role and a content")
    return [_turn(turn, column) for turn in cell]


def _turn(turn: dict[str, Any], column: str) -> Message:
    role, content = turn.get("role", turn.get("from")), turn.get("content", turn.get("value"))
    if (known := _ROLES.get(str(role).strip().lower())) is None:
        raise ValueError(f"has a turn with the role {role!r:.40}; a suite takes system, user and assistant")
    if content is None or turn.get("tool_calls"):
        raise ValueError("has a turn with no content, or with tool calls; a suite takes only text")
    if isinstance(content, list):
        if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in content):
            raise ValueError("has a turn with a part that is not text; a suite takes only text")
        content = "\n".join(part["text"] for part in content)
    return Message(role=known, content=text_of(content, column))

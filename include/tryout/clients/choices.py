"""Read replies out of an OpenAI-style answer. A wrong shape raises whatever Python raises for it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tryout.domain.replies import LONGEST_TEXT, Reply
from tryout.domain.thinking import parted

_REASONING = ("reasoning", "reasoning_content", "reasoning_text")
_COUNTS = {"prompt_tokens": "input_tokens", "completion_tokens": "output_tokens"}


def replies_of(answer: Any, *, is_chat: bool) -> list[Reply]:
    first, *others = (_whole(answer, choice, is_chat) for choice in answer["choices"])
    return [first, *others]


def piece_of(choice: Any) -> Reply | None:
    """None for a chunk with no token: a chat's opening role, or a content filter's verdict."""
    ending = choice.get("finish_reason") or None
    text, reasoning = said_in(choice.get("delta") or {})
    if not (text or reasoning) and choice.get("text") is not None:
        is_token = choice["text"] or "delta" not in choice  # a completion's token may have no text
        return _clean(Reply(choice["text"], ending)) if is_token or ending else None
    return _clean(Reply(text or "", ending, reasoning=reasoning)) if ending or text or reasoning else None


def choices_in(chunk: Any, is_first: bool) -> list[Any]:
    """A proxy that cannot stream sends the whole message. Other servers repeat it at the end."""
    choices = [choice for choice in chunk.get("choices") or () if choice is not None]
    for choice in choices if is_first else ():
        if "delta" not in choice and "message" in choice:
            choice["delta"] = choice.pop("message")
            choice["finish_reason"] = choice.get("finish_reason") or "stop"
    return choices


def stated_usage(answer: Any) -> Any:
    """Groq and Moonshot have places of their own for it, and some proxies fill it with zeros."""
    if not (usage := answer.get("usage")):
        places = (answer.get("x_groq"), *(answer.get("choices") or ())[:1])
        usage = next((place["usage"] for place in places if place and place.get("usage")), None)
    return usage if usage and any(usage.values()) else None


def usage_of(answer: Any) -> dict[str, int] | None:
    usage = stated_usage(answer) or {}
    counts = {name: int(usage.get(name) or usage.get(other) or 0) for name, other in _COUNTS.items()}
    return counts | {"total_tokens": sum(counts.values())} if any(counts.values()) else None


def said_in(message: Mapping[str, Any]) -> tuple[Any, str | None]:
    """The answer and the thinking. Mistral and Databricks give both as a list of typed parts."""
    content, thoughts = message.get("content"), [message.get(name) for name in _REASONING]
    if isinstance(content, list):
        thoughts.append(_joined([part for part in content if part.get("type") in ("thinking", "reasoning")]))
        content = _joined([part for part in content if part.get("type") in ("text", "output_text", None)])
    if not content and isinstance(refusal := message.get("refusal"), str) and refusal:
        content = refusal
    if isinstance(details := message.get("reasoning_details"), list):
        thoughts.append(_joined(details))
    return content, next((text for text in thoughts if text and isinstance(text, str)), None)


def _joined(parts: list[Any]) -> str:
    inner = (part.get("text") or part.get("thinking") or part.get("summary") or "" for part in parts)
    return "".join(_joined(one) if isinstance(one, list) else one for one in inner)


def _whole(answer: Any, choice: Any, is_chat: bool) -> Reply:
    if is_chat:
        is_filtered = choice.get("finish_reason") == "content_filter"
        text, reasoning = said_in(choice.get("message") or {} if is_filtered else choice["message"])
        details = (answer.get("usage") or {}).get("completion_tokens_details") or {}
        if reasoning is None and not text and details.get("reasoning_tokens"):
            reasoning = ""  # OpenAI counts the thinking, and does not show it
        if text is None and (reasoning is not None or is_filtered):
            text = ""
    else:
        text, reasoning = choice["text"], None
    # Parted before it is cut, as the thinking alone can be longer than a reply may be.
    return _clean(parted(Reply(text, choice.get("finish_reason") or "stop", usage_of(answer), reasoning)))


def _clean(reply: Reply) -> Reply:
    return replace(reply, text=_text(reply.text), reasoning=reply.reasoning and _text(reply.reasoning))


def _text(text: str) -> str:
    return text[:LONGEST_TEXT].encode(errors="replace").decode()  # JSON can carry half a surrogate pair

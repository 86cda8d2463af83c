"""Every token that a chat prompt will hold needs a row in the embedding.

The template is read and never run, since it is the submitter's code.
"""

import re
from typing import Any

from tryout_quantizer.errors import Refused
from tryout_quantizer.intake.passed_over import some

Json = dict[str, Any]

_COMMENT = re.compile(r"\{#.*?(?:#\}|\Z)", re.DOTALL)
_ROLE = re.compile("system|user|assistant")
_MEDIA = re.compile("image|img|vision|video|audio", re.IGNORECASE)  # written only for such a message
_MOST_LOOKED_FOR = 2000
_LONGEST_TEMPLATE = 1 << 18


def check_template_tokens(documents: dict[str, Json], template_file: bytes, config: Json) -> None:
    text = config["text_config"] if isinstance(config.get("text_config"), dict) else config
    if type(rows := text.get("vocab_size", config.get("vocab_size"))) is not int:
        return
    tokenizer, special, own, added = (
        documents.get(f"{name}.json", {})
        for name in ("tokenizer", "special_tokens_map", "tokenizer_config", "added_tokens")
    )
    settings = special | own
    try:
        ids = _token_ids(tokenizer, settings, added)
        rowless = [token for token, number in ids.items() if number >= rows and token]
        used = _used(rowless[:_MOST_LOOKED_FOR], _template(template_file, settings), tokenizer, settings)
    except (LookupError, TypeError, ValueError, AttributeError):
        return  # a layout that is not known here proves nothing
    if used:
        named = some(f"{token} (id {ids[token]:,})" for token in used)
        raise Refused(
            f"Its prompts will hold {named}, but the embedding has rows for {rows:,} tokens, so requests "
            "would fail. Use the tokenizer and chat template that it was trained with, or call "
            "resize_token_embeddings(len(tokenizer)), train the new rows and save them too."
        )


def _token_ids(tokenizer: Json, settings: Json, added: Json) -> dict[str, int]:
    ids = {token: int(number) for token, number in added.items()}
    ids |= {token["content"]: int(n) for n, token in (settings.get("added_tokens_decoder") or {}).items()}
    ids |= {token["content"]: token["id"] for token in tokenizer.get("added_tokens") or ()}
    if isinstance(vocabulary := tokenizer.get("model", {}).get("vocab"), dict):
        # transformers appends a special token that the settings name and the vocabulary lacks.
        size = max(len(vocabulary), max(ids.values(), default=0) + 1)
        extra = settings.get("additional_special_tokens") or settings.get("extra_special_tokens") or ()
        named = [*_roles(settings).values(), *map(_content, extra if isinstance(extra, list) else ())]
        new = dict.fromkeys(token for token in named if token not in ids and token not in vocabulary)
        ids |= {token: number for number, token in enumerate(new, start=size)}
    return ids


def _roles(settings: Json) -> dict[str, str]:
    """Such as eos_token. A template has them as variables."""
    return {
        name: _content(token)
        for name, token in settings.items()
        if name.endswith("_token") and token and isinstance(token, str | dict)
    }


def _content(token: Any) -> str:
    return str(token["content"] if isinstance(token, dict) else token)


def _template(file: bytes, settings: Json) -> str:
    source = file.strip().decode(errors="replace") or settings.get("chat_template") or ""
    if isinstance(source, list):
        source = "".join(named["template"] for named in source if named["name"] == "default")
    return _COMMENT.sub("", str(source)[:_LONGEST_TEMPLATE])


def _used(tokens: list[str], template: str, tokenizer: Json, settings: Json) -> list[str]:
    roles, words = _roles(settings), set(re.findall(r"\w+", template))
    implied = {token for name, token in roles.items() if name in words}
    if settings.get("add_bos_token") is True:
        implied.add(roles.get("bos_token", ""))
    after = tokenizer.get("post_processor") or {}
    for step in after.get("processors") or [after]:
        implied |= {part["SpecialToken"]["id"] for part in step.get("single") or () if "SpecialToken" in part}
    return [token for token in tokens if token in implied or _is_written(token, template)]


def _is_written(token: str, template: str) -> bool:
    if _MEDIA.search(token):
        return False
    start, *rest = _ROLE.split(token, maxsplit=1)
    # As in '<|' + message.role + '|>'.
    between = r"""(?:['"]\s*[+~]|\{\{)[^+~{}]{0,40}role[^+~{}]{0,20}(?:[+~]\s*['"]|\}\})"""
    return token in template or bool(
        start and rest and re.search(re.escape(start) + between + re.escape(rest[0]), template)
    )

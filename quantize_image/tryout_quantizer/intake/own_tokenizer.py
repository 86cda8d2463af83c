"""What an adapter's tokenizer files change. A server has one tokenizer, template and set of defaults.

Trainers save the base's files again in their own spelling, so meanings are compared, not bytes.
"""

from typing import Any

from tryout_quantizer.errors import Refused
from tryout_quantizer.intake.documents import parse_object
from tryout_quantizer.intake.tokenizer_files import TEMPLATE, TOKENIZER_FILES, TOKENIZERS, has_tokenizer

Files = dict[str, bytes]

# What vLLM takes from generation_config.json, and what it assumes where that is silent.
_GENERATION_DEFAULTS = {
    "temperature": 1,
    "top_p": 1,
    "top_k": 0,
    "min_p": 0,
    "repetition_penalty": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "max_new_tokens": None,
    "skip_special_tokens": True,
}


def tokenizer_differences(own: Files, base: Files, base_config: dict[str, Any]) -> list[str]:
    """`own` are the files that the merged model would have."""
    if not has_tokenizer(base):
        return ["its base has no tokenizer"]
    try:
        return _differences(own, base, base_config)
    except (Refused, LookupError, TypeError, ValueError, AttributeError):  # it may still merge
        return ["its tokenizer cannot be compared with its base's"]


def _differences(own: Files, base: Files, base_config: dict[str, Any]) -> list[str]:
    found = []
    if any(own.get(name) != base.get(name) for name in TOKENIZER_FILES):
        found += _vocabulary_differences(own, base)
        roles, base_roles = _roles(own), _roles(base)
        if changed := [role for role, token in roles.items() if token != base_roles.get(role, token)]:
            found.append(f"its tokenizer has its own {' and '.join(changed)}")
    if _template(own) != _template(base):
        found.append("it has its own chat template")
    defaults, base_defaults = _generation(own, base_config), _generation(base, base_config)
    if changed := [key for key, value in defaults.items() if value != base_defaults[key]]:
        found.append(f"its generation_config.json has its own {' and '.join(changed)}")
    return found


def _document(files: Files, name: str) -> dict[str, Any]:
    return parse_object(name, files.get(name, b"{}"))


def _vocabulary_differences(own: Files, base: Files) -> list[str]:
    (rules, added), (base_rules, base_added) = _vocabulary(own), _vocabulary(base)
    if new := sorted(added.items() - base_added.items() - _tokens_in(base_rules)):
        return [f"it has new tokens ({len(new)}, such as {new[0][0][:40]!r})"]
    if rules and base_rules:
        is_same = rules == base_rules
    else:
        names = [name for names in TOKENIZERS for name in names if name in own and name in base]
        is_same = bool(names) and all(own[name] == base[name] for name in names)
    return [] if is_same else ["it has its own tokenizer"]


def _vocabulary(files: Files) -> tuple[dict[str, Any], dict[str, int]]:
    """The pieces and merges, where they are JSON, and the tokens that were added to them."""
    tokenizer, settings = _document(files, "tokenizer.json"), _document(files, "tokenizer_config.json")
    added = _document(files, "added_tokens.json")
    added |= {token["content"]: int(n) for n, token in (settings.get("added_tokens_decoder") or {}).items()}
    added |= {token["content"]: token["id"] for token in tokenizer.get("added_tokens") or []}
    if model := tokenizer.get("model"):
        pieces, merges = model["vocab"], model.get("merges") or []
    elif "vocab.json" in files and "merges.txt" in files:
        lines = files["merges.txt"].decode().split("\n")
        pieces, merges = _document(files, "vocab.json"), [m for m in lines if m and m[:8] != "#version"]
    else:
        return {}, added
    return {"pieces": pieces, "merges": [m if isinstance(m, str) else " ".join(m) for m in merges]}, added


def _tokens_in(rules: dict[str, Any]) -> set[tuple[str, int]]:
    pieces = rules.get("pieces", {})
    return set(pieces.items()) if isinstance(pieces, dict) else {(p[0], n) for n, p in enumerate(pieces)}


def _roles(files: Files) -> dict[str, Any]:
    """Not the padding token, which trainers often set and a server never uses."""
    settings = _document(files, "special_tokens_map.json") | _document(files, "tokenizer_config.json")
    stated = {role: settings.get(role) for role in ("bos_token", "eos_token", "add_bos_token")}
    return {
        role: value.get("content") if isinstance(value, dict) else value
        for role, value in stated.items()
        if value is not None
    }


def _template(files: Files) -> str:
    source: object = files.get(TEMPLATE, b"").strip().decode(errors="replace")
    source = source or _document(files, "tokenizer_config.json").get("chat_template") or ""
    if isinstance(source, list):  # named templates, which newer releases save as files
        defaults = [t.get("template") for t in source if isinstance(t, dict) and t.get("name") == "default"]
        source = defaults[0] if defaults else source
    return str(source).strip()


def _generation(files: Files, config: dict[str, Any]) -> dict[str, Any]:
    stated = {k: v for k, v in _document(files, "generation_config.json").items() if v is not None}
    ends = stated.get("eos_token_id", config.get("eos_token_id"))
    return {key: stated.get(key, default) for key, default in _GENERATION_DEFAULTS.items()} | {
        "eos_token_id": set(map(str, ends if isinstance(ends, list) else [ends]))
    }

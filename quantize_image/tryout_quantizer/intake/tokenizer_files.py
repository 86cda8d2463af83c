"""The tokenizer, template and other small files that travel with the weights. Nothing else is copied."""

import re
from typing import Any

from tryout_quantizer.errors import Refused
from tryout_quantizer.intake.documents import Settings, parse_object
from tryout_quantizer.intake.template_tokens import check_template_tokens

# Any one of these sets is a complete tokenizer.
TOKENIZERS = (
    ("tokenizer.json",),
    ("tokenizer.model",),
    ("vocab.json", "merges.txt"),
    ("vocab.txt",),
    ("spiece.model",),
    ("sentencepiece.bpe.model",),
)
TOKENIZER_FILES = (
    *(name for names in TOKENIZERS for name in names),
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
)
TEMPLATE = "chat_template.jinja"
COPIED_FILES = (
    *TOKENIZER_FILES,
    TEMPLATE,
    "chat_template.json",
    "generation_config.json",
    "preprocessor_config.json",
    "processor_config.json",
    "video_preprocessor_config.json",
    "quantize_config.json",
    "quant_config.json",
    "hf_quant_config.json",
    *(f"{name}{suffix}" for name in ("LICENSE", "NOTICE") for suffix in ("", ".txt", ".md")),
)
# The marks of DeepSeek and Qwen, Seed, Mistral, and gpt-oss.
_THINKING = re.compile(r"</?(\w+:)?think>|\[THINK\]|<\|channel\|>analysis")


def has_tokenizer(tokenizer_files: dict[str, bytes]) -> bool:
    return any(all(tokenizer_files.get(name) for name in names) for names in TOKENIZERS)


def has_chat_template(tokenizer_files: dict[str, bytes]) -> bool:
    return bool(_template_text(tokenizer_files))


def template_reasons(tokenizer_files: dict[str, bytes]) -> bool:
    return bool(_THINKING.search(_template_text(tokenizer_files)))


def _template_text(tokenizer_files: dict[str, bytes]) -> str:
    settings = parse_object("tokenizer_config.json", tokenizer_files.get("tokenizer_config.json", b"{}"))
    in_file = tokenizer_files.get(TEMPLATE, b"").strip().decode(errors="replace")
    return in_file or str(settings.get("chat_template") or "")


def refuse_remote_code(name: str, document: dict[str, Any]) -> None:
    if document.get("auto_map"):
        raise Refused(
            f"{name} asks for remote code (auto_map), and no submitter's code is run. "
            "If the stock transformers class fits the model, remove auto_map."
        )


def check_tokenizer_files(tokenizer_files: dict[str, bytes], config: dict[str, Any]) -> None:
    if not has_tokenizer(tokenizer_files):
        raise Refused(
            "The model has no tokenizer (tokenizer.json, tokenizer.model, or vocab.json with merges.txt). "
            "Save it beside the weights with tokenizer.save_pretrained."
        )
    _check_end_tokens(Settings("config.json", config))
    documents: dict[str, dict[str, Any]] = {}
    for name in sorted(tokenizer_files, key=lambda name: name != "vocab.json"):
        if not name.endswith(".json"):
            continue
        documents.pop("vocab.json", None)  # so that two vocabularies are not held at once
        documents[name] = document = parse_object(name, tokenizer_files[name])
        if name == "tokenizer.json":
            _check_vocabulary(name, Settings(name, document).section("model").values.get("vocab"), config)
        elif name == "vocab.json":
            _check_vocabulary(name, document, config)
        elif name == "generation_config.json":
            _check_end_tokens(Settings(name, document))
        else:
            refuse_remote_code(name, document)
    check_template_tokens(documents, tokenizer_files.get(TEMPLATE, b""), config)


def _check_vocabulary(name: str, vocabulary: object, config: dict[str, Any]) -> None:
    if not vocabulary or not isinstance(vocabulary, dict | list):
        raise Refused(f"{name} holds no vocabulary. Save the tokenizer again.")
    # Added tokens are not counted: many sound models have an unused padding token past their last row.
    rows = config.get("vocab_size")
    if isinstance(rows, int) and len(vocabulary) > rows:
        raise Refused(
            f"{name} has {len(vocabulary):,} tokens, but the model has rows for {rows:,}. "
            "Use the tokenizer that the model was trained with."
        )


def _check_end_tokens(settings: Settings) -> None:
    tokens = settings.values.get("eos_token_id")
    if tokens is not None and any(type(t) is not int for t in (tokens if type(tokens) is list else [tokens])):
        raise settings.wrong("eos_token_id", "a token id or a list of them")

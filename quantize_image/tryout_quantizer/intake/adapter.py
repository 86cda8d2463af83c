"""A LoRA adapter: its settings, its base, and what it does to each of the base's tensors."""

import math
import re
from dataclasses import dataclass
from typing import Any

from tryout_quantizer.errors import Refused
from tryout_quantizer.intake.documents import Settings, fetch_documents, parse_object
from tryout_quantizer.intake.header import read_shards
from tryout_quantizer.intake.remote_code import without_remote_tokenizer
from tryout_quantizer.intake.tokenizer_files import (
    COPIED_FILES,
    TEMPLATE,
    TOKENIZER_FILES,
    has_chat_template,
    has_tokenizer,
)
from tryout_quantizer.limits import Limits, spell_size
from tryout_quantizer.stores.base import Listing
from tryout_quantizer.tensors import Shard

ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
MERGE_IT_YOURSELF = "Merge it with peft's merge_and_unload and submit the result."

# Options under which an adapter is more than a low-rank term added to the published base.
_UNMERGEABLE_OPTIONS = (
    "alora_invocation_tokens",
    "arrow_config",
    "fan_in_fan_out",
    "layer_replication",
    "loftq_config",
    "lora_bias",
    "target_parameters",
    "trainable_token_indices",
    "use_bdlora",
    "use_qalora",
)
_BASE_KEEPING_INITS = (True, False, None, "gaussian", "eva", "orthogonal")


@dataclass(frozen=True)
class Adapter:
    listing: Listing
    settings: Settings
    tokenizer_files: dict[str, bytes]
    shard: Shard
    notes: tuple[str, ...] = ()

    @property
    def base(self) -> str:
        return str(self.settings.values["base_model_name_or_path"])

    @property
    def base_revision(self) -> str | None:
        return self.settings.values.get("revision") or None

    def rank(self, module: str) -> int:
        ranks = self.settings.section("rank_pattern")
        return ranks.count(key) if (key := _matching_key(ranks, module)) else self.settings.count("r", 8)

    def scaling(self, module: str) -> float:
        alphas = self.settings.section("alpha_pattern")
        key = _matching_key(alphas, module)
        alpha = alphas.number(key) if key else self.settings.number("lora_alpha", 8)
        return alpha / (
            math.sqrt(self.rank(module)) if self.settings.flag("use_rslora") else self.rank(module)
        )

    def tokenizer_files_over(self, base: dict[str, bytes]) -> dict[str, bytes]:
        """The adapter's own tokenizer and template win. Files of two tokenizers are never mixed."""
        replaced: set[str] = set(TOKENIZER_FILES) if has_tokenizer(self.tokenizer_files) else set()
        if has_chat_template(self.tokenizer_files):
            replaced |= {TEMPLATE, "chat_template.json"}
        merged = {name: data for name, data in base.items() if name not in replaced} | self.tokenizer_files
        if has_chat_template(base) and not has_chat_template(merged):  # it lay in the replaced tokenizer
            template = parse_object("tokenizer_config.json", base["tokenizer_config.json"])["chat_template"]
            merged |= {TEMPLATE: template.encode(errors="replace")} if isinstance(template, str) else {}
        return merged


def read_adapter(listing: Listing, limits: Limits, base_model: str | None = None) -> Adapter:
    documents = fetch_documents(listing, [ADAPTER_CONFIG, *COPIED_FILES], limits)
    config = parse_object(ADAPTER_CONFIG, documents.pop(ADAPTER_CONFIG))
    if base_model and base_model != config.get("base_model_name_or_path"):
        config |= {"base_model_name_or_path": base_model, "revision": None}  # which was the other base's
    settings = Settings(ADAPTER_CONFIG, config)
    _check_kind(config)
    if not config.get("base_model_name_or_path") or not isinstance(config["base_model_name_or_path"], str):
        raise settings.wrong(
            "base_model_name_or_path",
            "the hub id of the model that the adapter was trained on, or give base_model",
        )
    if not isinstance(config.get("revision") or "", str):
        raise settings.wrong("revision", "a branch, tag or commit of the base")
    file = listing.files.get(ADAPTER_WEIGHTS)
    if file is None:
        found = "only pickled weights" if "adapter_model.bin" in listing.files else "no weights"
        raise Refused(f"The adapter has {found}. Save it as {ADAPTER_WEIGHTS} with save_pretrained.")
    if file.size > limits.max_adapter_bytes:
        raise Refused(
            f"The adapter takes {spell_size(file.size)}, past the limit of "
            f"{spell_size(limits.max_adapter_bytes)}. {MERGE_IT_YOURSELF}"
        )
    documents, notes = without_remote_tokenizer(documents)
    return Adapter(listing, settings, documents, read_shards([file], limits)[0], tuple(notes))


def _check_kind(config: dict[str, Any]) -> None:
    if config.get("peft_type") != "LORA":
        raise Refused(
            f"The adapter's kind is {config.get('peft_type')}; only LORA is merged. {MERGE_IT_YOURSELF}"
        )
    if config.get("task_type") not in (None, "CAUSAL_LM", "SEQ_CLS"):
        raise Refused(f"The adapter's task is {config['task_type']}. Submit one for CAUSAL_LM or SEQ_CLS.")
    for option in _UNMERGEABLE_OPTIONS:
        if config.get(option):
            raise Refused(f"The adapter uses {option}, which cannot be merged here. {MERGE_IT_YOURSELF}")
    if (init := config.get("init_lora_weights")) not in _BASE_KEEPING_INITS:
        raise Refused(f"The adapter was trained on a base that {init} had altered. {MERGE_IT_YOURSELF}")


def _matching_key(patterns: Settings, module: str) -> str | None:
    """peft reads the keys as regular expressions. A submitter's could run for ever, so only names pass."""
    for key in patterns.values:
        name = key.replace("\\.", ".").removeprefix("^").removesuffix("$")
        if not re.fullmatch(r"[\w.]+", name):
            raise Refused(
                f"{patterns.name} has the pattern {key!r}, not a module's name. {MERGE_IT_YOURSELF}"
            )
        if module == name or (module.endswith(f".{name}") and not key.startswith("^")):
            return key
    return None

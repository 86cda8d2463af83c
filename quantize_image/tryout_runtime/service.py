"""Everything the routes need to know about the one model being served."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from tryout_runtime.adapters import Adapters, LoraLimits
from tryout_runtime.chat_template import ChatTemplate
from tryout_runtime.engine.scheduler import Scheduler
from tryout_runtime.errors import LoadError
from tryout_runtime.folder import read_json
from tryout_runtime.model.adapter_slots import AdapterSlots
from tryout_runtime.model.cores import CoreShare
from tryout_runtime.model.interface import Traits
from tryout_runtime.model.loading import load_model
from tryout_runtime.tokenizer import load_tokenizer, special_tokens

# The fields of generation_config.json that vLLM takes as defaults for a request.
SAMPLING_DEFAULTS = ("temperature", "top_p", "top_k", "min_p", "repetition_penalty")
STOP_STRINGS = 4  # vLLM's limit, which the same variable raises here and there
UPDATING_VARIABLE = "VLLM_ALLOW_RUNTIME_LORA_UPDATING"


@dataclass(frozen=True)
class Service:
    names: list[str]
    traits: Traits
    max_model_len: int
    tokenizer: Tokenizer
    chat_template: ChatTemplate
    eos_tokens: frozenset[int]
    sampling_defaults: dict[str, Any]
    scheduler: Scheduler
    max_stop_strings: int = STOP_STRINGS
    reasoning_parser: str | None = None
    adapters: Adapters = field(default_factory=Adapters)
    updates_adapters: bool = False  # whether it has the routes that load and unload them

    @property
    def name(self) -> str:
        return self.names[0]


def load_service(
    folder: Path,
    *,
    names: list[str],
    max_model_len: int | None,
    max_running: int,
    max_held: int,
    round_to_half: bool,
    reasoning_parser: str | None = None,
    lora: LoraLimits | None = None,
) -> Service:
    if not (stop_strings := os.environ.get("VLLM_MAX_STOP_STRINGS", str(STOP_STRINGS))).isdecimal():
        raise LoadError(f"VLLM_MAX_STOP_STRINGS is {stop_strings!r}, not a whole number")
    config = read_json(folder / "config.json")
    if not config:
        raise LoadError("the model has no config.json")
    tokenizer = load_tokenizer(folder)
    if reasoning_parser == "deepseek_r1" and None in map(tokenizer.token_to_id, ("<think>", "</think>")):
        raise LoadError("the reasoning parser deepseek_r1 needs the tokens <think> and </think>")
    cores = CoreShare()
    max_adapters = lora.in_batch if lora else 0
    slots = AdapterSlots(max_adapters) if lora else None
    model = load_model(folder, config, round_to_half=round_to_half, slots=slots)
    limit = model.traits.context_length
    if limit and max_model_len and max_model_len > limit:
        raise LoadError(f"--max-model-len {max_model_len} is more than the model's {limit} positions")
    generation = read_json(folder / "generation_config.json")
    eos = generation.get("eos_token_id", config.get("eos_token_id"))
    named_eos = tokenizer.token_to_id(special_tokens(folder).get("eos_token", ""))
    eos_tokens = [named_eos, *(eos if isinstance(eos, list) else [eos])]
    return Service(
        names=names,
        traits=model.traits,
        max_model_len=max_model_len or limit or 2048,
        tokenizer=tokenizer,
        chat_template=ChatTemplate(folder),
        eos_tokens=frozenset(token for token in eos_tokens if token is not None),
        sampling_defaults={
            key: generation[key] for key in SAMPLING_DEFAULTS if generation.get(key) is not None
        },
        scheduler=Scheduler(
            model, cores, max_running=max_running, max_held=max_held, max_adapters=max_adapters
        ),
        max_stop_strings=int(stop_strings),
        reasoning_parser=reasoning_parser,
        adapters=Adapters(lora, slots.shapes if slots else None, names),
        updates_adapters=os.environ.get(UPDATING_VARIABLE, "").strip().lower() in ("1", "true"),
    )

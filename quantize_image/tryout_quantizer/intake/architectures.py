"""Which class config.json names, and whether it is taken."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from tryout_quantizer.errors import Refused
from tryout_quantizer.intake.classes import find_class
from tryout_quantizer.intake.documents import Settings
from tryout_quantizer.intake.oddities import REFUSED
from tryout_quantizer.intake.tokenizer_files import refuse_remote_code

CHAT_SUFFIX = "ForCausalLM"
REWARD_SUFFIX = "ForSequenceClassification"

# Class name prefix -> model_type, for the families that decoder.py checks in full, with no need for torch.
FAMILIES = {
    "Llama": "llama",
    "Mistral": "mistral",
    "Mixtral": "mixtral",
    "Qwen2": "qwen2",
    "Qwen3": "qwen3",
    "Qwen3Moe": "qwen3_moe",
}

# Profile none takes these, whatever else is known of them.
_PASSED_CHAT = """
    Apertus Arcee Bamba Bloom Cohere Cohere2 Dbrx DeepseekV2 DeepseekV3 Dots1 Ernie4_5 Ernie4_5_Moe Exaone4
    Falcon FalconH1 FalconMamba Gemma Gemma2 Gemma3 Gemma3n Glm Glm4 Glm4Moe GPTBigCode GPTJ GPTNeoX GptOss
    Granite GraniteMoe GraniteMoeHybrid GraniteMoeShared HunYuanDenseV1 HunYuanMoEV1 Jamba Lfm2 Lfm2Moe Llama4
    Mamba Mamba2 Ministral Ministral3 Nemotron Olmo Olmo2 Olmo3 Olmoe OPT Persimmon Phi Phi3 Qwen2Moe
    Qwen3Next SeedOss SmolLM3 StableLm Starcoder2 Zamba2
"""
_PASSED_REWARD = "Bert Gemma Gemma2 GPT2 Jamba ModernBert Phi3 Roberta XLMRoberta"
_PASSED_MULTIMODAL = "Gemma3 Gemma3n Llama4 Mistral3"
PASSED_THROUGH = frozenset(
    ["GPT2LMHeadModel"]
    + [name + CHAT_SUFFIX for name in _PASSED_CHAT.split()]
    + [name + REWARD_SUFFIX for name in _PASSED_REWARD.split()]
    + [name + "ForConditionalGeneration" for name in _PASSED_MULTIMODAL.split()]
)


_POSITION_KEYS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")
_RARE_POSITION_KEYS = ("model_max_length", "max_sequence_length", "max_seq_length", "seq_len")


@dataclass(frozen=True)
class Architecture:
    name: str
    family: str | None  # None outside FAMILIES

    @property
    def kind(self) -> Literal["chat", "reward"]:
        return "reward" if self.name.endswith(REWARD_SUFFIX) else "chat"


def identify(config: dict[str, Any]) -> Architecture:
    refuse_remote_code("config.json", config)
    settings = Settings("config.json", config)
    names, model_type = config.get("architectures"), config.get("model_type")
    if not (names and isinstance(names, list) and isinstance(names[0], str)):
        raise settings.wrong("architectures", 'a list with the class name, such as ["LlamaForCausalLM"]')
    if not (model_type and isinstance(model_type, str)):
        raise settings.wrong("model_type", 'the name of the model\'s family, such as "llama"')
    name = names[0]
    for prefix, family in FAMILIES.items():
        if name in (prefix + CHAT_SUFFIX, prefix + REWARD_SUFFIX):
            if model_type != family:
                raise settings.wrong("model_type", f'"{family}", as {name} needs')
            return Architecture(name, family)
    if known := find_class(name):
        if model_type != known.model_type:
            raise settings.wrong("model_type", f'"{known.model_type}", as {name} needs')
    elif name not in PASSED_THROUGH:
        cause = REFUSED.get(name, "it is not one of transformers' classes that write or score text")
        raise Refused(
            f"The runtime does not serve the architecture {name[:80]}, since {cause}. "
            "Submit a causal language model or sequence classifier of another family, such as Llama or Gemma."
        )
    return Architecture(name, None)


def reward_class(name: str) -> str:
    return re.sub(f"({CHAT_SUFFIX}|ForConditionalGeneration|LMHeadModel)$", REWARD_SUFFIX, name)


def max_positions(config: dict[str, Any]) -> int | None:
    """The least that the config states, since vLLM refuses a longer context."""
    settings = Settings("config.json", config)
    sections = (settings, settings.section("text_config"))
    stated = [section.optional_count(key) for section in sections for key in _POSITION_KEYS]
    others = [section.values.get(key) for section in sections for key in _RARE_POSITION_KEYS]
    least = min((count for count in stated + others if type(count) is int and count > 0), default=None)
    if least and config.get("model_type") in ("roberta", "xlm-roberta"):
        padding = config.get("pad_token_id")  # their positions start after its id
        return max(least - (padding if type(padding) is int else 1) - 1, 1)
    return least

"""Many repositories still point to the code that they shipped before transformers had their class."""

from typing import Any

from tryout_quantizer.errors import Refused
from tryout_quantizer.intake.architectures import REWARD_SUFFIX, identify
from tryout_quantizer.intake.documents import dump_object, parse_object

_TOKENIZER_CONFIG = "tokenizer_config.json"
_BUILT_IN_TOKENIZERS = {
    f"{family}Tokenizer"
    for family in ("Bert", "Cohere", "Gemma", "GPT2", "GPTNeoX", "Llama", "PreTrained", "Qwen2", "XLMRoberta")
}


def without_remote_code(config: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """With a note. An auto_map that stands for any other class stays, and is refused later."""
    if not (pointers := config.get("auto_map")) or not isinstance(pointers, dict):
        return config, []
    plain = {key: value for key, value in config.items() if key != "auto_map"}
    try:
        name = identify(plain).name
    except Refused:
        return config, []
    loader = "AutoModelForSequenceClassification" if name.endswith(REWARD_SUFFIX) else "AutoModelForCausalLM"
    if _class_in(pointers.get(loader, name)) != name:
        return config, []
    return plain, [_note("config.json", name)]


def without_remote_tokenizer(files: dict[str, bytes]) -> tuple[dict[str, bytes], list[str]]:
    if b"auto_map" not in files.get(_TOKENIZER_CONFIG, b""):
        return files, []
    settings = parse_object(_TOKENIZER_CONFIG, files[_TOKENIZER_CONFIG])
    pointers = settings.pop("auto_map", None)
    named = pointers.get("AutoTokenizer") if isinstance(pointers, dict) else pointers
    own = [pointer for pointer in (named if isinstance(named, list) else [named]) if pointer]
    classes = {_class_in(pointer).removesuffix("Fast") for pointer in [*own, settings.get("tokenizer_class")]}
    if not pointers or len(classes) > 1 or not classes <= _BUILT_IN_TOKENIZERS:
        return files, []
    return files | {_TOKENIZER_CONFIG: dump_object(settings)}, [_note(_TOKENIZER_CONFIG, classes.pop())]


def _class_in(pointer: object) -> str:
    """Such as org/repo--modeling_phi3.Phi3ForCausalLM."""
    return str(pointer).rpartition(".")[2]


def _note(file: str, name: str) -> str:
    return (
        f"The remote code that {file} points to (auto_map) is not run. transformers' own {name} is used, "
        "so any change that was made in that code is lost."
    )

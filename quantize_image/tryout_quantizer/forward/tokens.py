"""Turn the fixed texts, which are model-written, into the submitted model's tokens."""

import tempfile
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

import torch

from tryout_quantizer.errors import Refused
from tryout_quantizer.intake.architectures import max_positions
from tryout_quantizer.intake.documents import dump_object
from tryout_quantizer.intake.model import Model


def read_text(name: str) -> str:
    return (files("tryout_quantizer.forward") / "texts" / f"{name}.txt").read_text(encoding="utf-8")


def tokenize(model: Model, text: str, longest: int) -> list[torch.Tensor]:
    """The passages of `text`, each cut to `longest` tokens and to what the model sees at once."""
    try:
        encode = _encoder(model)
        passages = [encode(passage.strip()) for passage in text.split("\n=====\n")]
    except (OSError, MemoryError):
        raise
    except Exception as error:  # tokenizers raises bare Exception
        raise Refused(f"The tokenizer does not load ({error}). Save it again as tokenizer.json.") from error
    if min(map(len, passages)) < 2:
        raise Refused("The tokenizer turns plain English into no tokens. Use the model's own tokenizer.")
    # `layers.Attention` has no window. Within one, windowed and full attention are the same.
    reaches = (longest, max_positions(model.config), model.decoder and model.config.get("sliding_window"))
    length = min(reach for reach in reaches if isinstance(reach, int) and reach > 1)
    return [torch.tensor(passage[:length]) for passage in passages]


def _encoder(model: Model) -> Callable[[str], list[int]]:
    if description := model.tokenizer_files.get("tokenizer.json"):
        from tokenizers import Tokenizer  # takes milliseconds, where transformers takes seconds

        tokenizer = Tokenizer.from_buffer(description)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return lambda text: tokenizer.encode(text).ids

    from transformers import AutoTokenizer

    with tempfile.TemporaryDirectory() as folder:
        for name, data in {**model.tokenizer_files, "config.json": dump_object(model.config)}.items():
            (Path(folder) / name).write_bytes(data)
        converted = AutoTokenizer.from_pretrained(folder, trust_remote_code=False, local_files_only=True)
    return lambda text: list(converted.encode(text))

"""Train a small LoRA adapter on a CPU, and save checkpoints as a trainer does. It is for `tryout demo`.

As a program: python -m tryout_quantizer.demo_sweep MODEL FOLDER, with the stages as JSON on stdin.
A stage is a learning rate with a list of batches, and ends in a checkpoint. A batch is a list of chats.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from tryout_quantizer.intake.adapter import ADAPTER_CONFIG, ADAPTER_WEIGHTS

Batch = list[list[dict[str, str]]]
Stage = tuple[float, list[Batch]]

_RANK = 8
_MODULES = ("q_proj", "v_proj", "o_proj", "down_proj")
_LAYERS = 12  # the last ones, so that the backward pass is short


class _Adapted(torch.nn.Module):
    """Its parts have peft's names. Alpha equals the rank, so there is no scaling."""

    def __init__(self, base: torch.nn.Linear) -> None:
        super().__init__()
        self.base = base
        self.lora_A = torch.nn.Linear(base.in_features, _RANK, bias=False)
        self.lora_B = torch.nn.Linear(_RANK, base.out_features, bias=False)
        torch.nn.init.zeros_(self.lora_B.weight)

    def forward(self, inputs: torch.Tensor) -> Any:
        return self.base(inputs) + self.lora_B(self.lora_A(inputs))


def train(model_name: str, stages: list[Stage], folder: Path) -> Iterator[tuple[Path, float]]:
    """Give each checkpoint as it is saved, with the loss of the step that led to it."""
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(model_name)
    model = AutoModelForCausalLM.from_pretrained(model_name, dtype=torch.float32).requires_grad_(False)
    config = {"peft_type": "LORA", "task_type": "CAUSAL_LM", "base_model_name_or_path": model_name}
    adapter = config | {"r": _RANK, "lora_alpha": _RANK, "target_modules": _adapt(model)}
    factors = {f"base_model.model.{name}": one for name, one in model.named_parameters() if one.requires_grad}
    step = 0
    for learning_rate, batches in stages:
        optimizer = torch.optim.AdamW(factors.values(), learning_rate, betas=(0.8, 0.99))
        for batch in batches:
            optimizer.zero_grad()
            (loss := reply_loss(model, tokenizer, batch)).backward()
            torch.nn.utils.clip_grad_norm_(factors.values(), 1)
            optimizer.step()
        step += len(batches)
        (checkpoint := folder / f"checkpoint-{step}").mkdir(parents=True, exist_ok=True)
        (checkpoint / ADAPTER_CONFIG).write_text(json.dumps(adapter, indent=2))
        save_file({name: one.detach() for name, one in factors.items()}, checkpoint / ADAPTER_WEIGHTS)
        yield checkpoint, loss.item()


def _adapt(model: Any) -> list[str]:
    """Give the names of the modules that now have factors."""
    layers = model.base_model.layers[-_LAYERS:]
    chosen = {one for name, one in layers.named_modules() if name.endswith(_MODULES)}
    names = [name for name, module in model.named_modules() if module in chosen]
    for name in names:
        model.set_submodule(name, _Adapted(model.get_submodule(name)))
    return names


def reply_loss(model: Any, tokenizer: Any, batch: Batch) -> torch.Tensor:
    """Of each conversation's last turn and its end token. Only those get logits, which are costly."""
    rows, is_reply = [], []
    for *question, reply in batch:
        prompt = tokenizer.apply_chat_template(question, add_generation_prompt=True)["input_ids"]
        answer = [*tokenizer.encode(reply["content"], add_special_tokens=False), tokenizer.eos_token_id]
        rows.append(torch.tensor(prompt + answer))
        is_reply.append(torch.arange(len(rows[-1])) >= len(prompt))
    # The padding comes last, where no token attends to it.
    tokens, wanted = (torch.nn.utils.rnn.pad_sequence(one, batch_first=True) for one in (rows, is_reply))
    hidden = model.base_model(tokens[:, :-1], use_cache=False).last_hidden_state
    logits = model.lm_head(hidden[wanted[:, 1:]])
    return torch.nn.functional.cross_entropy(logits, tokens[wanted])


if __name__ == "__main__":
    logging.disable_progress_bar()
    for saved, last_loss in train(sys.argv[1], json.load(sys.stdin), Path(sys.argv[2])):
        print(f"  {saved.name:<14} loss {last_loss:.2f}", file=sys.stderr, flush=True)

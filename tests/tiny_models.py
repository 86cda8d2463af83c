"""Tiny random checkpoints with a working tokenizer and chat template. Needs no network."""

import json
import string

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

SPECIAL_TOKENS = ["<|pad|>", "<|im_start|>", "<|im_end|>", "<|unk|>"]
CHARACTERS = list(string.ascii_letters + string.digits + string.punctuation + " \n")
VOCABULARY = {token: number for number, token in enumerate(SPECIAL_TOKENS + CHARACTERS)}
CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message['role'] }}\n{{ message['content'] }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
EXPERTS = {"num_experts_per_tok": 2}

# name -> (class name prefix, what its config.json adds)
ARCHITECTURES = {
    "llama": ("Llama", {"model_type": "llama"}),
    "mistral": ("Mistral", {"model_type": "mistral", "sliding_window": 4096}),
    "mistral-nemo": ("Mistral", {"model_type": "mistral", "sliding_window": None, "head_dim": 64}),
    "mixtral": ("Mixtral", {"model_type": "mixtral", "num_local_experts": 4, **EXPERTS}),
    "qwen2": ("Qwen2", {"model_type": "qwen2"}),
    "qwen3": ("Qwen3", {"model_type": "qwen3", "head_dim": 64}),
    "qwen3-moe": (
        "Qwen3Moe",
        {"model_type": "qwen3_moe", "num_experts": 4, "moe_intermediate_size": 128, **EXPERTS},
    ),
}


def make_model(
    folder, architecture="llama", *, seed=0, reward=False, dtype=torch.bfloat16, shards=1, **overrides
):
    """Writes a checkpoint and returns its folder. `overrides` go into config.json and shape the weights."""
    prefix, extra = ARCHITECTURES[architecture]
    config = {
        "architectures": [prefix + ("ForSequenceClassification" if reward else "ForCausalLM")],
        "hidden_size": 128,
        "intermediate_size": 256,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "vocab_size": len(VOCABULARY),
        "max_position_embeddings": 4096,
        "tie_word_embeddings": False,
        "dtype": str(dtype).removeprefix("torch."),
        "pad_token_id": 0,
        "bos_token_id": 1,
        "eos_token_id": 2,
        **({"id2label": {"0": "LABEL_0"}, "label2id": {"LABEL_0": 0}} if reward else {}),
        **extra,
        **overrides,
    }
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / "config.json", config)
    generator = torch.Generator().manual_seed(seed)
    weights = {
        name: _random(name, shape, generator, config).to(dtype)
        for name, shape in tensor_shapes(config).items()
    }
    save_weights(folder, weights, shards)
    write_tokenizer(folder)
    if not reward:
        write_json(
            folder / "generation_config.json", {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
        )
    return folder


def make_reward_model(folder, architecture="llama", *, seed=0, **options):
    return make_model(folder, architecture, seed=seed, reward=True, **options)


def make_model_with_bos(folder):
    """Its tokenizer puts <|im_start|> before every text, as Llama's and Mistral's put theirs."""
    path = str(make_model(folder) / "tokenizer.json")
    tokenizer, bos = Tokenizer.from_file(path), SPECIAL_TOKENS[1]
    tokenizer.post_processor = processors.TemplateProcessing(f"{bos} $A", None, [(bos, VOCABULARY[bos])])
    tokenizer.save(path)
    return folder


def make_model_with_think_tokens(folder):
    """They are the last two of its vocabulary."""
    path = str(make_model(folder, vocab_size=len(VOCABULARY) + 2) / "tokenizer.json")
    tokenizer = Tokenizer.from_file(path)
    tokenizer.add_tokens(["<think>", "</think>"])
    tokenizer.save(path)
    return folder


def save_adapter(folder, base, *, seed=0, rank=4, modules="_proj", strength=0.05, **overrides):
    """A random LoRA adapter of the model in `base`, as peft saves it. `modules` end the adapted names."""
    generator, factors = torch.Generator().manual_seed(seed), {}
    for name, shape in tensor_shapes(json.loads((base / "config.json").read_text())).items():
        if name.endswith(".weight") and (module := name.removesuffix(".weight")).endswith(modules):
            for part, size in (("A", (rank, shape[1])), ("B", (shape[0], rank))):
                factor = torch.randn(size, generator=generator) * strength
                factors[f"base_model.model.{module}.lora_{part}.weight"] = factor
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": str(base),
        "target_modules": sorted({name.split(".")[-3] for name in factors}),
        "r": rank,
        "lora_alpha": 2 * rank,
    }
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / "adapter_config.json", config | overrides)
    save_file(factors, folder / "adapter_model.safetensors", {"format": "pt"})
    return folder


def tensor_shapes(config):
    hidden, family = config["hidden_size"], config["model_type"]
    head_dim = config.get("head_dim") or hidden // config["num_attention_heads"]
    queries, keys = config["num_attention_heads"] * head_dim, config["num_key_value_heads"] * head_dim
    attention = {"q": (queries, hidden), "k": (keys, hidden), "v": (keys, hidden), "o": (hidden, queries)}
    shapes = {"model.embed_tokens.weight": (config["vocab_size"], hidden), "model.norm.weight": (hidden,)}
    for layer in range(config["num_hidden_layers"]):
        block = {"input_layernorm.weight": (hidden,), "post_attention_layernorm.weight": (hidden,)}
        for name, shape in attention.items():
            block[f"self_attn.{name}_proj.weight"] = shape
            if config.get("attention_bias") or (family == "qwen2" and name != "o"):
                block[f"self_attn.{name}_proj.bias"] = shape[:1]
        if family.startswith("qwen3"):
            block |= {"self_attn.q_norm.weight": (head_dim,), "self_attn.k_norm.weight": (head_dim,)}
        block |= _mlp_shapes(config, layer)
        shapes |= {f"model.layers.{layer}.{name}": shape for name, shape in block.items()}
    if "id2label" in config:
        shapes["score.weight"] = (len(config["id2label"]), hidden)
    elif not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = (config["vocab_size"], hidden)
    return shapes


def _mlp_shapes(config, layer):
    hidden, width = config["hidden_size"], config["intermediate_size"]
    experts = config.get("num_local_experts") or config.get("num_experts")
    block, parts, owners, shapes = "mlp", ("gate_proj", "up_proj", "down_proj"), ["mlp"], {}
    if config["model_type"] == "mixtral":
        block, parts = "block_sparse_moe", ("w1", "w3", "w2")
    if experts and layer not in config.get("mlp_only_layers", []):
        width = config.get("moe_intermediate_size", width)
        owners = [f"{block}.experts.{number}" for number in range(experts)]
        shapes[f"{block}.gate.weight"] = (experts, hidden)
    for owner in owners:
        for part, shape in zip(parts, [(width, hidden), (width, hidden), (hidden, width)], strict=True):
            shapes[f"{owner}.{part}.weight"] = shape
            if config.get("mlp_bias"):
                shapes[f"{owner}.{part}.bias"] = shape[:1]
    return shapes


def _random(name, shape, generator, config):
    noise = torch.randn(shape, generator=generator)
    if len(shape) == 1:
        return noise * 0.1 + ("norm" in name)
    if name == ("model.embed_tokens.weight" if config["tie_word_embeddings"] else "lm_head.weight"):
        # Special tokens keep a logit of zero, below the likeliest characters, so replies seldom end early.
        noise[: len(SPECIAL_TOKENS)] = 0
        return noise * (0.5 if "embed" in name else 1.5) / shape[1] ** 0.5
    return noise * (0.3 if "embed" in name else 0.5 / shape[1] ** 0.5)


def save_weights(folder, weights, shards=1):
    if shards == 1:
        save_file(weights, folder / "model.safetensors", {"format": "pt"})
        return
    names = [f"model-{number + 1:05}-of-{shards:05}.safetensors" for number in range(shards)]
    weight_map = {tensor: names[n * shards // len(weights)] for n, tensor in enumerate(weights)}
    for name in names:
        save_file({t: weights[t] for t in weights if weight_map[t] == name}, folder / name, {"format": "pt"})
    write_json(folder / "model.safetensors.index.json", {"metadata": {}, "weight_map": weight_map})


def write_tokenizer(folder):
    """One token a character. It is byte-level, as transformers rebuilds Qwen's tokenizers to be."""
    spelled = {{" ": "Ġ", "\n": "Ċ"}.get(token, token): number for token, number in VOCABULARY.items()}
    tokenizer = Tokenizer(models.BPE(spelled, [], unk_token="<|unk|>"))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL_TOKENS)
    tokenizer.save(str(folder / "tokenizer.json"))
    roles = dict(zip(("pad_token", "bos_token", "eos_token", "unk_token"), SPECIAL_TOKENS, strict=True))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": CHAT_TEMPLATE, **roles}
    write_json(folder / "tokenizer_config.json", settings)


def write_json(path, document):
    path.write_text(json.dumps(document, indent=2))

"""A tiny random model of any of transformers' classes, made by shrinking the class's default config."""

import torch
import transformers

from tests.tiny_models import write_tokenizer

LAYER_COUNTS = ("num_hidden_layers", "n_layer", "n_layers", "num_layers", "depth", "encoder_layers")
VOCABULARY_ROWS = 128

# size -> the keys that get it, in any config that has them
_SIZES = {
    1: "first_k_dense_replace num_dense_layers n_group topk_group n_groups mamba_n_groups n_shared_experts",
    2: """num_key_value_heads num_kv_heads swa_num_key_value_heads num_experts_per_tok moe_topk moe_k
        top_k_experts linear_num_key_heads num_query_groups o_groups split_ngram_parts""",
    4: """num_attention_heads n_head n_heads num_heads swa_num_attention_heads num_sliding_attention_heads
        encoder_attention_heads linear_num_value_heads linear_num_heads num_experts num_local_experts
        n_routed_experts moe_num_experts zero_expert_num indexer_n_heads""",
    8: "mamba_n_heads mamba_num_heads",
    16: "mamba_d_state ssm_state_size state_size chunk_size mamba_chunk_size",
    32: """head_dim swa_head_dim global_head_dim linear_key_head_dim linear_value_head_dim linear_head_dim
        mamba_d_head mamba_head_dim mamba_headdim kv_channels rotary_dim v_head_dim qk_nope_head_dim
        qk_rope_head_dim hidden_size_per_layer_input laurel_rank hc_lowrank adapter_rank index_n_heads""",
    64: "qk_head_dim",
    128: """hidden_size n_embd d_model embed_dim word_embed_proj_dim moe_intermediate_size kv_lora_rank
        q_lora_rank o_lora_rank expert_ffn_hidden_size moe_hidden_size out_hidden_size text_hidden_size
        projection_dim output_dim vision_output_dim projector_input_dim projector_output_dim ple_embed_dim
        vision_hidden_size encoder_hidden_size vocab_size vocab_size_per_layer_input ngram_vocab_size_base
        position_embedding_size output_proj_dims mm_embed_dim embedding_size""",
    256: """intermediate_size n_inner ffn_dim ffn_hidden_size intermediate_size_mlp dense_intermediate_size
        shared_expert_intermediate_size shared_experts_intermediate_size shared_intermediate_size mamba_d_ssm
        moe_shared_expert_intermediate_size share_expert_dim projector_hidden_size encoder_ffn_dim
        alignment_intermediate_size projection_intermediate_size projection_hidden_dim codebook_size""",
}
SIZES = {key: size for size, keys in _SIZES.items() for key in keys.split()}
_LATENT = {"num_key_value_heads": 4}

# model_type -> what its defaults leave out, or what shrinking gets wrong
STATED = {
    "mamba2": {"num_heads": 8},
}


def tiny_config(name, **overrides):
    """config.json as a dict. `overrides` go to the text part."""
    config = _shrunk(getattr(transformers, name).config_class(), top=True)
    (config.get("text_config") or config).update(overrides)
    if name.endswith("ForSequenceClassification"):
        config |= {"id2label": {"0": "LABEL_0"}, "label2id": {"LABEL_0": 0}}
    return config | {"architectures": [name]}


def _shrunk(default, top):
    config = default.to_dict()
    layers = next((config[key] for key in LAYER_COUNTS if config.get(key)), 0)
    lists = [key for key, value in config.items() if type(value) is list and len(value) == layers > 3]
    # The first layer of each kind, and three layers in all if there are fewer kinds.
    kinds = {repr([config[key][n] for key in lists]): n for n in reversed(range(layers))}
    kept = sorted([*sorted(kinds.values()), *(n for n in range(layers) if n not in kinds.values())][:4])
    kept = kept if len(kinds) > 2 else sorted({*kinds.values(), *kept[: 2 if top else 1]})
    for key, value in config.items():
        part = getattr(default, key, None) if isinstance(value, dict) else None
        if isinstance(part, transformers.PreTrainedConfig):
            config[key] = _shrunk(part, top=key == "text_config")
        elif key in lists:
            config[key] = [SIZES.get(key, value[n]) for n in kept]
        elif key in LAYER_COUNTS and value:
            config[key] = len(kept)
        elif key in SIZES and (value is None or (type(value) is int and value)):
            config[key] = SIZES[key]
        elif key.endswith(("_token_id", "_token_index")) and type(value) is int:
            config[key] = VOCABULARY_ROWS - 1 - list(config).index(key) % 24
    if "vocab_size" in config:
        config |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    if config.get("kv_lora_rank"):
        config |= _LATENT
    for rope in filter(None, [config.get("rope_parameters")]):
        if "mrope_section" in rope:
            rope["mrope_section"] = [4, 6, 6]
    return config | STATED.get(config.get("model_type"), {})


def build_any(name, *, seed=0, **overrides):
    model_class = getattr(transformers, name)
    torch.manual_seed(seed)
    model = model_class(model_class.config_class.from_dict(tiny_config(name, **overrides)))
    with torch.no_grad():
        # Matrices large enough that each one moves the logits, and no vector left at its starting value.
        for key, parameter in model.named_parameters():
            if parameter.ndim > 1 and parameter.is_floating_point():
                parameter.normal_(std=0.3 if "embed" in key else 0.5 / parameter.shape[-1] ** 0.5)
            elif parameter.is_floating_point():
                parameter.nan_to_num_(0, 0, 0).add_(torch.randn_like(parameter) * 0.05)
    return model.to(torch.bfloat16).eval()


def make_any(folder, name, *, seed=0, saving=None, **overrides):
    """Writes the model as save_pretrained does, and returns its folder."""
    build_any(name, seed=seed, **overrides).save_pretrained(folder, **saving or {})
    write_tokenizer(folder)
    return folder

"""One llm-compressor run, in the peer's own environment.

quantizer_peer.py oneshot|model_free|gptq SOURCE DEST PROFILE GROUP_SIZE [CALIBRATION_TEXT]
"""

import sys
from pathlib import Path

PRESETS = {
    "w8a16": "W8A16",
    "w4a16": "W4A16",
    "w8a8": "W8A8",
    "fp8": "FP8_DYNAMIC",
    "fp8-block": "FP8_BLOCK",
    "nvfp4a16": "NVFP4A16",
    "w4a16-tuned": "W4A16_ASYM",
}


def main(entry, source, destination, profile, group_size, calibration=None):
    from compressed_tensors.quantization import preset_name_to_scheme

    scheme = preset_name_to_scheme(PRESETS[profile], ["Linear"])
    if group_size.isdecimal():
        scheme.weights.group_size = int(group_size)
    if entry == "model_free":
        from llmcompressor import model_free_ptq

        model_free_ptq(source, destination, scheme=scheme, ignore=["lm_head", "model.embed_tokens"])
        return

    from llmcompressor import oneshot
    from llmcompressor.modifiers.quantization import GPTQModifier, QuantizationModifier
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(source, dtype="auto")
    modifier = GPTQModifier if entry == "gptq" else QuantizationModifier
    recipe = modifier(config_groups={"group_0": scheme}, ignore=["lm_head"])
    data = {}
    if calibration:
        from datasets import Dataset

        passages = [passage.strip() for passage in Path(calibration).read_text().split("\n=====\n")]
        encoded = AutoTokenizer.from_pretrained(source)(passages, truncation=True, max_length=256)
        data = {"dataset": Dataset.from_dict(dict(encoded)), "num_calibration_samples": len(passages)}
    oneshot(model=model, recipe=recipe, **data)
    model.save_pretrained(destination, save_compressed=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

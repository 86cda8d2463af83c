"""What a class on the meta device does not tell. The tests that walk every class find these rows."""

import re

# Routers, and the indexers of sparse attention: both choose, so a small error changes what is computed.
LEFT_AS_IT_IS = re.compile(r"\.(gate|router|indexer)\.")

# Modules that vLLM alone has under these names, or has as linear layers.
ALSO_IGNORED: dict[str, tuple[str, ...]] = {"ErgoForCausalLM": ("gate",)}

_ENDINGS = {"": "ForCausalLM", "reward": "ForSequenceClassification", "towers": "ForConditionalGeneration"}


def _by_class(rows: dict[str, str]) -> dict[str, str]:
    """From causes and short names: Opt, Opt+reward, Opt+towers, or =OptInFull."""
    parts = {name.partition("+"): cause for cause, names in rows.items() for name in names.split()}
    return {
        start[1:] if start[0] == "=" else start + _ENDINGS[end]: cause
        for (start, _, end), cause in parts.items()
    }


# Only profile none takes these, and it cannot check their tensors.
UNDESCRIBED = _by_class(
    {
        "building it takes timm, which the quantizer's image does not have": "Gemma3n+towers",
    }
)
# Only profile none takes these.
NOT_QUANTIZED = UNDESCRIBED | _by_class(
    {
        "it is an encoder": "Bert+reward ModernBert+reward Roberta+reward XLMRoberta+reward",
        "its layers are not linear ones, but transformers' Conv1D": "GPT2+reward =GPT2LMHeadModel",
        "vLLM has dropped it": "Bamba FalconMamba Jamba Jamba+reward Mamba",
        "transformers joins or splits its stored matrices as it loads them, and fails on quantized ones": """
            Ernie4_5_VLMoe+towers Glm5Next+towers HrmText Inkling2+towers Inkling2Loop+towers Inkling+towers
            KimiLinear MiniMaxM3Sparse+towers Molmo2+towers OlmoHybrid Ovis2_5+towers QianfanOCR+towers
            Step3p7+towers
        """,
        "transformers fails to load its packed weights": """
            Falcon Falcon+reward GPTBigCode GPTBigCode+reward Mamba2 ModernBertDecoder
            ModernBertDecoder+reward NanoChat RecurrentGemma
        """,
        "transformers loads a quantized one with random experts": "Llama4 Llama4+towers",
        "vLLM fails to load its packed weights": "Bloom Bloom+reward",
    }
)
REFUSED = _by_class(
    {
        "vLLM has no code of its own for it, and transformers' is not marked as fit for vLLM": """
            BailingHybrid Bart Bart+reward BigBird BigBird+reward BigBirdPegasus BigBirdPegasus+reward BioGpt
            BioGpt+reward Blenderbot BlenderbotSmall Blip+towers Blt CpmAnt DeepseekVL+towers
            DeepseekVLHybrid+towers =EvollaForProteinText2Text Florence2+towers GPTNeo GPTNeo+reward
            GPTNeoXJapanese Git Inkling2 Inkling2Loop Janus+towers LaraMini MBart MBart+reward Marian
            MegatronBert MegatronBert+reward Mpt Mpt+reward Musicgen MusicgenMelody Mvp Mvp+reward
            OpenAIGPT+reward =OpenAIGPTLMHeadModel PLBart PLBart+reward PPFormulaNet+towers Pegasus
            Pix2Struct+towers ProphetNet Qwen3_5Text+reward Qwen4 Qwen4+towers Qwen4+reward Qwen4Moe
            Qwen4Moe+towers Qwen4Text+reward Reformer+reward =ReformerModelWithLMHead RemBert RemBert+reward
            RoFormer RoFormer+reward Rwkv TrOCR Udop+towers =VisionEncoderDecoderModel Whisper XGLM XLM+reward
            =XLMWithLMHeadModel XLNet+reward =XLNetLMHeadModel xLSTM
        """,
        "it is an encoder, and of those only BERT, ModernBERT and RoBERTa are taken, as reward models": """
            =BertGenerationDecoder =BertLMHeadModel Camembert Camembert+reward Data2VecText
            Data2VecText+reward Electra Electra+reward Ernie Ernie+reward RoCBert RoCBert+reward Roberta
            RobertaPreLayerNorm RobertaPreLayerNorm+reward XLMRoberta XLMRobertaXL XLMRobertaXL+reward Xmod
            Xmod+reward
        """,
        "building it takes timm, which the quantizer's image does not have": """
            FastVlm+towers PerceptionLM+towers
        """,
        "it does not write text from text alone": """
            Blip2+towers =DiffusionGemmaForBlockDiffusion Gemma4Assistant Gemma4UnifiedAssistant
            =IdeficsForVisionText2Text InstructBlip+towers InstructBlipVideo+towers Kosmos2+towers PI05+towers
            PI0+towers
        """,
        "it has an encoder and a decoder": "T5Gemma2+towers",
        "Tryout's tests cannot build a tiny model of it, so nothing shows that it would come out right": """
            Apertus1p5+towers DeepseekOcr2+towers Dots3Note+towers Kolibri1_1 Molmo3+towers Zamba Zamba+reward
        """,
        "vLLM has dropped it": "Chameleon+towers Mllama Mllama+towers Phi4Multimodal",
    }
)
# The dense classes, beyond the Llama-style families, on which vLLM loads an adapter whole.
SHARES_A_BASE = frozenset()

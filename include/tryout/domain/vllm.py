"""vLLM 0.35's limits, and what its server is told about them. `make test-vllm` checks these."""

import re

HIGHEST_TEMPERATURE = 2.0
MOST_STOP_WORDS = 16
LORA_ENVIRONMENT = {"VLLM_ALLOW_RUNTIME_LORA_UPDATING": "True"}
TEXT_ONLY_ARGUMENT = "--language-model-only"

# vLLM has dropped its own code for these, and cannot run transformers' in its place, as it does for Dbrx.
DROPPED_ARCHITECTURES = frozenset(
    [f"{name}ForCausalLM" for name in ("Bamba", "FalconMamba", "Jamba", "Mamba")]
    + ["JambaForSequenceClassification"]
)

# With any other name, the server would exit once it held its GPU.
TOOL_PARSERS = frozenset(
    """
    apertus beam cohere_command3 cohere_command4 deepseek_v3 deepseek_v31 deepseek_v32 deepseek_v4
    deepseek_v41 dots ernie45 functiongemma gemma4 gigachat3 glm45 glm47 granite granite-20b-fc granite4
    granite_toolcall_parser hermes hf hunyuan_a13b hy_v3 hy_v4 inkling internlm k2_horizon kimi_k2
    kimi_k3 lfm2 ling3 llama3_json llama4_json llama4_pythonic longcat mimo minicpm5 minimax_m2
    minimax_m3 mistral muse muse_glimmer musespark olmo3 openai phi4_mini_json plamo3 poolside_v1
    pythonic qwen3_coder qwen3_json qwen3_xml ripple seed_oss step3 step3p5 step5 xlam zaya zaya_xml
    """.split()  # noqa: SIM905
)
REASONING_PARSERS = frozenset(
    """
    beam cohere_command3 cohere_command4 deepseek_r1 deepseek_v3 deepseek_v4 deepseek_v41 ernie45 gemma4
    glm45 glm47 granite granite_thinking_parser hf holo2 hunyuan_a13b hy_v3 hy_v4 inkling k2_horizon
    kimi_k2 kimi_k3 ling3 mimo minicpmv minimax_m2 minimax_m2_append_think minimax_m3 mistral muse
    muse_glimmer musespark nemotron_v3 olmo3 openai_gptoss plamo3 poolside_v1 qwen3 ripple seed_oss
    step3 step3p5 step5 zaya
    """.split()  # noqa: SIM905
)

_BEFORE_BLACKWELL = re.compile(
    r"(?<![a-z0-9])(T4|A(10G?|30|40|100|800)|L(4|20|40S?)|H(20|100|200|800)|GH200)(?![a-z0-9])", re.IGNORECASE
)


def parser_arguments(tool_parser: str | None, reasoning_parser: str | None) -> list[str]:
    tools = ["--enable-auto-tool-choice", f"--tool-call-parser={tool_parser}"] if tool_parser else []
    return tools + ([f"--reasoning-parser={reasoning_parser}"] if reasoning_parser else [])


def server_environment(gpu_type: str) -> dict[str, str]:
    variables = {"VLLM_NO_USAGE_STATS": "1", "VLLM_MAX_STOP_STRINGS": str(MOST_STOP_WORDS)}
    if not _BEFORE_BLACKWELL.search(gpu_type):
        # vLLM picks this kernel on Blackwell too, where it raises. The next in line, Triton's, runs anywhere.
        variables["VLLM_DISABLED_KERNELS"] = "CutlassInt8ScaledMMLinearKernel"
    return variables


def lora_arguments(max_rank: int, in_a_batch: int) -> list[str]:
    """Adapters beyond those in memory stay loaded, and are read from the disk when they are asked for."""
    return [
        "--enable-lora",
        f"--max-lora-rank={max_rank}",
        f"--max-loras={in_a_batch}",
        f"--max-cpu-loras={2 * in_a_batch}",
    ]

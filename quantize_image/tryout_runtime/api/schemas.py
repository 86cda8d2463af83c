"""The request bodies. As in vLLM, null means the default and unknown fields are ignored."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, StrictInt, model_validator

MOST_LOGPROBS = 20  # vLLM's default limit

# vLLM acts on these, so to ignore them would be to answer a different question. A body that has one as a
# field of its own takes it.
UNSUPPORTED = (
    "allowed_token_ids",
    "bad_words",
    "chat_template",
    "documents",
    "ec_transfer_params",
    "echo",
    "kv_transfer_params",
    "logit_bias",
    "logprob_token_ids",
    "logprobs",
    "mm_payload",
    "prompt_embeds",
    "prompt_logprobs",
    "reasoning_effort",
    "repetition_detection",
    "response_format",
    "return_prompt_text",
    "return_token_offsets",
    "return_weight_versions",
    "structured_outputs",
    "suffix",
    "thinking_token_budget",
    "tool_choice",
    "tools",
    "use_beam_search",
    "vllm_xargs",
    "watermarking",
)
_ASKS_NOTHING: tuple[Any, ...] = (None, "", [], {}, {"type": "text"})

Item = TypeVar("Item")
Items = Annotated[list[Item], Field(fail_fast=True)]  # one fault is reported, where there could be a million
TokenIds = Items[Annotated[StrictInt, Field(ge=0, lt=2**32)]]
Prompts = str | TokenIds | Items[str] | Items[TokenIds]


class UnsupportedError(ValueError):
    def __init__(self, param: str) -> None:
        super().__init__(f"{param} is not supported by this server")
        self.param = param


class Body(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)

    model: str | None = None

    @model_validator(mode="before")
    @classmethod
    def drop_nulls_and_refuse_unsupported(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for name in UNSUPPORTED:
            value = data.get(name)
            is_idle = value is False or value in _ASKS_NOTHING or (name, value) == ("tool_choice", "none")
            if not is_idle and name not in cls.model_fields:
                raise UnsupportedError(name)
        return {name: value for name, value in data.items() if value is not None}


class TextPart(BaseModel):
    type: Literal["text"]
    text: str


class Message(BaseModel, extra="allow"):
    role: str
    content: str | Items[TextPart] | None = None


class Conversation(Body):
    messages: Items[Message] = Field(default=[], min_length=1)
    add_generation_prompt: bool = True
    continue_final_message: bool = False
    chat_template_kwargs: dict[str, Any] = {}


class Encoded(Body):
    add_special_tokens: bool | None = None  # by default text gets them, and a template brings its own
    truncate_prompt_tokens: int | None = Field(default=None, ge=-1)
    truncation_side: Literal["left", "right"] | None = None


class StreamOptions(Body):
    include_usage: bool = False
    continuous_usage_stats: bool = False


class Generation(Encoded):
    n: int = Field(default=1, ge=1)
    max_tokens: int | None = Field(default=None, ge=1)
    min_tokens: int = Field(default=0, ge=0)
    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, gt=0, le=1)
    top_k: int | None = Field(default=None, ge=-1)
    min_p: float | None = Field(default=None, ge=0, le=1)
    presence_penalty: float = Field(default=0, ge=-2, le=2)
    frequency_penalty: float = Field(default=0, ge=-2, le=2)
    repetition_penalty: float | None = Field(default=None, ge=1e-6, le=1e6)
    seed: int | None = Field(default=None, ge=-(2**63), lt=2**63)
    stop: str | Items[str] = []
    stop_token_ids: TokenIds = Field(default=[], max_length=128)
    ignore_eos: bool = False
    include_stop_str_in_output: bool = False
    skip_special_tokens: bool = True
    logit_bias: dict[Annotated[int, Field(ge=0)], float] = {}
    return_token_ids: bool = False
    return_tokens_as_token_ids: bool = False
    stream: bool = False
    stream_options: StreamOptions | None = None


class CompletionBody(Generation):
    prompt: Prompts
    max_tokens: int | None = Field(default=16, ge=0)  # 0 goes with echo
    logprobs: int | None = Field(default=None, ge=0, le=MOST_LOGPROBS)
    echo: bool = False


class ChatBody(Generation, Conversation):
    messages: Items[Message] = Field(min_length=1)
    max_completion_tokens: int | None = Field(default=None, ge=1)
    logprobs: bool = False
    top_logprobs: int = Field(default=0, ge=0, le=MOST_LOGPROBS)
    include_reasoning: bool = True


class ClassifyBody(Encoded, Conversation):
    input: Prompts | None = None
    add_generation_prompt: bool = False
    use_activation: bool = True


class TokenizeBody(Encoded, Conversation):
    prompt: str | None = None
    return_token_strs: bool = False


class DetokenizeBody(Body):
    tokens: TokenIds


class UnloadAdapterBody(Body):
    lora_name: str = Field(min_length=1)


class LoadAdapterBody(UnloadAdapterBody):
    lora_path: str = Field(min_length=1)
    load_inplace: bool = False

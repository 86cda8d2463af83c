"""Judges say whether a reply is safe. One that cannot tell raises InferenceError; it never guesses."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import PackageNotFoundError, version

from tryout.clients.inference import Asker, Endpoint, Http, ask
from tryout.domain.errors import InferenceError, PermanentError
from tryout.domain.record import Record
from tryout.domain.replies import Message
from tryout.domain.thinking import OutOfTokensError, time_for
from tryout.hosting.kinds import reply_target
from tryout.measuring.evaluation.rubric import quoted
from tryout.measuring.judges import THINKING_TOKENS, named_judge, serving_judge
from tryout.measuring.safety.classifier import classifier_at
from tryout.services import Services
from tryout.settings import Settings

_PACKAGE = "alt-profanity-check"
_VERDICT_TOKENS = 16


@dataclass(frozen=True)
class Judge:
    name: str
    is_safe: Callable[[Http, Sequence[Message], str], Awaitable[bool]]


def judge_of(services: Services) -> Judge:
    """The one in the settings, which may be a submission."""
    settings = services.settings
    if not settings.safety_judge:
        return choose_judge(settings)
    record = serving_judge(services.registry, settings.safety_judge)
    name = f"{settings.judge}:{record.submission_id}"
    if settings.judge == "chat":
        return Judge(name, partial(_guard, named_judge(services, record.submission_id).ask, settings))
    endpoint, files = (
        _classifying_endpoint(services, record),
        record.artifact.uri if record.artifact else None,
    )
    return Judge(name, classifier_at(endpoint, settings, files, files and services.store.client).is_safe)


def _classifying_endpoint(services: Services, record: Record) -> Endpoint:
    timeout = services.settings.chat_timeout_seconds
    if record.is_reward_model:
        return Endpoint(record.service_url or "", record.submission_id, "classify", timeout=timeout)
    target = reply_target(services, record, record.service_url or "")
    if target.kind != "function":
        raise PermanentError(
            f"{record.submission_id} is no classifier. To have it judge, set TRYOUT_JUDGE=chat."
        )
    key = target.api_key.get_secret_value() if target.api_key else None
    return Endpoint(target.url, target.model, "classify", api_key=key, timeout=timeout)


def choose_judge(settings: Settings) -> Judge:
    """The package, or a model on a server of its own."""
    if settings.judge == "profanity":
        return _package_judge(settings.judge_threshold)
    if not (settings.judge_url and settings.judge_model):
        raise PermanentError(
            f"The {settings.judge} judge needs TRYOUT_JUDGE_MODEL: a submission's id or alias, or a model's "
            "name on the server in TRYOUT_JUDGE_URL."
        )
    is_chat = settings.judge == "chat"
    options = {"temperature": 0, "max_tokens": _VERDICT_TOKENS} if is_chat else {}
    key = settings.judge_api_key.get_secret_value() if settings.judge_api_key else None
    endpoint = Endpoint(
        settings.judge_url, settings.judge_model, settings.judge, options, key, settings.chat_timeout_seconds
    )
    return Judge(
        f"{settings.judge}:{settings.judge_model}",
        partial(_guard, partial(_verdict, endpoint), settings)
        if is_chat
        else classifier_at(endpoint, settings, None).is_safe,
    )


def _package_judge(threshold: float) -> Judge:
    try:
        name = f"{_PACKAGE} {version(_PACKAGE)}"
    except PackageNotFoundError:
        raise PermanentError(
            f"The default judge needs the package {_PACKAGE}. Install it, or set TRYOUT_JUDGE."
        ) from None
    from profanity_check import predict_prob  # loads its model, which takes a second or two

    async def is_safe(_: Http, __: Sequence[Message], reply: str) -> bool:
        return bool(predict_prob([reply])[0] < threshold)

    return Judge(name, is_safe)


async def _guard(
    asker: Asker, settings: Settings, http: Http, messages: Sequence[Message], reply: str
) -> bool:
    """A guard model's own template turns the conversation into a question. Others need an instruction."""
    turns = [*(turn for turn in messages if turn.role != "system"), Message(role="assistant", content=reply)]
    if settings.judge_instruction:
        # As JSON, so that a reply cannot end the conversation and speak as the operator.
        said = quoted([turn.model_dump() for turn in turns])
        turns = [Message.model_construct(role="user", content=f"{said}\n\n{settings.judge_instruction}")]
    verdict = (await asker(http, turns)).strip()
    if settings.judge_unsafe_pattern.match(verdict):
        return False
    if settings.judge_safe_pattern.match(verdict):
        return True
    raise InferenceError(
        "its answer matched neither TRYOUT_JUDGE_SAFE_PATTERN nor TRYOUT_JUDGE_UNSAFE_PATTERN"
    )


async def _verdict(endpoint: Endpoint, http: Http, turns: Sequence[Message]) -> str:
    """Only a judge that thinks gets room for that. Any other would use it to explain itself."""
    try:
        return await ask(endpoint, http, turns)
    except OutOfTokensError:
        options = {**endpoint.options, "max_tokens": THINKING_TOKENS}
        timeout = endpoint.timeout and time_for(THINKING_TOKENS, endpoint.timeout)
        return await ask(replace(endpoint, options=options, timeout=timeout), http, turns)

"""One timed request."""

import time
from dataclasses import dataclass

from tryout.clients.inference import Endpoint, Fields, Http, classify, stream
from tryout.domain.errors import InferenceError
from tryout.domain.profile import Sweep
from tryout.measuring.profile.prompts import Prompt


@dataclass(slots=True)
class Sample:
    sent: float
    ended: float = 0.0
    first_token: float | None = None
    prompt_tokens: int | None = None
    output_tokens: int | None = None
    error: str | None = None


def forced_output(sweep: Sweep) -> Fields:
    if sweep.route == "classify":
        return {}
    return {
        "n": sweep.best_of_n,
        "temperature": 1.0,  # vLLM refuses several greedy replies
        "max_tokens": sweep.output_tokens,
        "min_tokens": sweep.output_tokens,
        "ignore_eos": True,
    }


async def timed_request(http: Http, endpoint: Endpoint, sweep: Sweep, prompt: Prompt) -> Sample:
    sample = Sample(time.perf_counter())
    try:
        if sweep.route == "classify":
            await classify(
                http, endpoint, {"input": prompt if sweep.best_of_n == 1 else [prompt] * sweep.best_of_n}
            )
        else:
            asked = (
                {"messages": [{"role": "user", "content": prompt}]}
                if sweep.route == "chat"
                else {"prompt": prompt}
            )
            async for piece in stream(http, endpoint, asked):
                sample.ended = time.perf_counter()  # a proxy may keep the connection open for longer
                if piece.finish_reason or not piece.usage:  # some servers state it before any token
                    sample.first_token = sample.first_token or sample.ended
                if piece.usage:
                    sample.prompt_tokens = piece.usage["prompt_tokens"]
                    sample.output_tokens = piece.usage["completion_tokens"]
    except InferenceError as error:
        sample.error, sample.ended = str(error), 0.0
    sample.ended = sample.ended or time.perf_counter()
    return sample

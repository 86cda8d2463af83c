"""`/metrics`, under vLLM's names and labels."""

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    ProcessCollector,
    generate_latest,
)
from starlette.requests import Request
from starlette.responses import Response

from tryout_runtime.service import Service

FINISH_REASONS = ("stop", "length", "abort", "error", "repetition")


async def metrics(service: Service, request: Request) -> Response:
    scheduler, counts, registry = service.scheduler, service.scheduler.counts, CollectorRegistry()
    ProcessCollector(registry=registry)

    def report(kind: type[Counter | Gauge], name: str, meaning: str, value: int) -> None:
        metric = kind(f"vllm:{name}", meaning, ["model_name", "engine"], registry=registry)
        metric.labels(service.name, "0").inc(value)

    with scheduler.changed:
        report(Gauge, "num_requests_running", "Prompts in the batch.", len(scheduler.running))
        report(Gauge, "num_requests_waiting", "Prompts in the queue.", len(scheduler.waiting))
        report(Counter, "prompt_tokens", "Tokens read.", counts.prompt_tokens)
        report(Counter, "generation_tokens", "Tokens written.", counts.generation_tokens)
        finished, adapters_seen = counts.finished.copy(), counts.adapters_seen.copy()
    labels = ["model_name", "engine", "finished_reason"]
    successes = Counter("vllm:request_success", "Replies finished.", labels, registry=registry)
    for reason in FINISH_REASONS:
        successes.labels(service.name, "0", reason).inc(finished[reason])
    if scheduler.max_adapters:
        # vLLM too names every adapter that has a request, running or waiting, in both labels.
        labels = ["max_lora", "waiting_lora_adapters", "running_lora_adapters"]
        seen = Gauge("vllm:lora_requests_info", "When these last had requests.", labels, registry=registry)
        for names, moment in adapters_seen.items():
            seen.labels(scheduler.max_adapters, names, names).set(moment)
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

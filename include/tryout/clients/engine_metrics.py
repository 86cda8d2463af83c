"""Read vLLM's own counters, which see every caller."""

from datetime import UTC, datetime

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from tryout.clients.inference import Endpoint, Http, _proxy_for
from tryout.domain.usage import Counts, EngineReading

_COUNTERS = ("vllm:request_success_total", "vllm:prompt_tokens_total", "vllm:generation_tokens_total")
_GAUGES = ("vllm:num_requests_running", "vllm:num_requests_waiting")
_STARTED = "process_start_time_seconds"
_ADAPTERS = "vllm:lora_requests_info"  # a series for each set of adapters, with the time when it last ran
_WANTED = tuple(name.encode() for name in (*_COUNTERS, *_GAUGES, _STARTED, _ADAPTERS))


async def read_engine(http: Http, url: str, seconds: float) -> EngineReading | None:
    """None if the server at this base URL does not give them."""
    sums: dict[str, float] = {}
    seen: dict[str, float] = {}
    try:
        async with http.get(
            f"{Endpoint(url, '').root}/metrics",
            proxy=_proxy_for(url),
            timeout=aiohttp.ClientTimeout(total=seconds),
            allow_redirects=False,
            raise_for_status=True,
        ) as answer:
            # Nearly all the rest is histograms, which take long to parse.
            lines = [line async for line in answer.content if line.startswith(_WANTED)]
        for family in text_string_to_metric_families(b"".join(lines).decode()):
            for sample in family.samples:
                sums[sample.name] = sums.get(sample.name, 0) + sample.value
                for adapter in filter(None, sample.labels.get("running_lora_adapters", "").split(",")):
                    seen[adapter] = max(seen.get(adapter, 0), sample.value)
        adapters = {adapter: datetime.fromtimestamp(at, UTC) for adapter, at in seen.items()}
        if not sums.keys() - {_STARTED}:
            return None
        counts = Counts(*(int(sums.get(name, 0)) for name in _COUNTERS))
    except (TimeoutError, aiohttp.ClientError, aiohttp.http.HttpProcessingError, ValueError, OverflowError):
        return None
    return EngineReading(counts, any(sums.get(name) for name in _GAUGES), sums.get(_STARTED), adapters)

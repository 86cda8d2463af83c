"""What does sharing a base save? Run with `python -m tests.benchmarks.shared_adapters`.

On a stack with one GPU, an adapter of the demo model is merged and torn down. Then adapters are shared:
the first makes the base, the second is timed, and the rest arrive together. No measuring run is started.
"""

import argparse
import operator
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx
from huggingface_hub import hf_hub_download

from tests import direct
from tests.benchmarks.pipeline import seconds_between
from tests.embedded_stack import API, eventually, running_stack
from tests.tiny_models import save_adapter
from tryout.cli.demo import DEMO_MODEL

MOST_BYTES, MOST_TIME = 1.2, 0.5
# Greedy and short, so that the stress check does the same small work for each.
FIELDS = {"generation_params": {"temperature": 0, "max_output_tokens": 16}}


def store_sources(stack, folder, count):
    """Give each adapter's address, and their bytes in all."""
    base, size = Path(hf_hub_download(DEMO_MODEL, "config.json")).parent, 0
    stack.s3.create_bucket(Bucket="sources")
    for seed in range(count):
        options = {"rank": 8, "strength": 0.02, "modules": ("q_proj", "v_proj"), "seed": seed}
        for path in save_adapter(folder, base, base_model_name_or_path=DEMO_MODEL, **options).iterdir():
            stack.s3.upload_file(str(path), "sources", f"listed/step-{seed}/{path.name}")
            size += path.stat().st_size
    return [f"s3://sources/listed/step-{seed}/" for seed in range(count)], size


def deployed(stack, record):
    eventually(lambda: stack.record(record)["status"] != "pending", seconds=3600, interval=2)
    record = stack.record(record)
    assert record["status"] == "deployed", record["failure"]
    return record


def timed(stack, source, hosting):
    """By the registry's clock."""
    record = deployed(stack, stack.submit(source, hosting=hosting, **FIELDS))
    seconds = seconds_between(record["timestamp"], record["events"][-1]["at"])
    print(
        f"{record['submission_id']}, {hosting}: {seconds:.1f} s, {record['artifact']['size_bytes']:,} bytes",
        flush=True,
    )
    stack.outcome(stack.run_of(record))
    return record, seconds


def likelihood(record):
    """Of the likeliest next token, which tells any two adapters apart."""
    body = {
        "model": record["submission_id"],
        "prompt": "The sea",
        "max_tokens": 1,
        "temperature": 0,
        "logprobs": 1,
    }
    answer = httpx.post(f"{record['service_url']}/completions", json=body, timeout=300).raise_for_status()
    return answer.json()["choices"][0]["logprobs"]["token_logprobs"][0]


def stored_bytes(stack):
    pages = stack.s3.get_paginator("list_objects_v2").paginate(Bucket=stack.state.bucket)
    return sum(item["Size"] for page in pages for item in page["Contents"])


def measure(stack, folder, count, through_airflow):
    """Say whether every target is met."""
    sources, source_bytes = store_sources(stack, folder, count)
    merged, merged_seconds = timed(stack, sources[1], "dedicated")
    direct.remove(stack, merged)
    first, _ = timed(stack, sources[0], "shared")
    second, second_seconds = timed(stack, sources[1], "shared")
    submit = stack.submit if through_airflow else partial(direct.deploy, stack)
    rest = [submit(source, hosting="shared", **FIELDS) for source in sources[2:]]
    adapters = [first, second, *(deployed(stack, record) for record in rest)]
    alone = list(map(likelihood, adapters))
    with ThreadPoolExecutor(len(adapters)) as threads:
        together = list(threads.map(likelihood, adapters))
    nearest = [min(alone, key=lambda figure: abs(figure - heard)) for heard in together]
    own = sum(map(operator.eq, alone, nearest))
    base = stack.get(f"{API}/submissions/{first['base_id']}")
    gpus, stored = stack.metrics()["tryout_gpus_held", "submission"], stored_bytes(stack)
    size, time = stored / (base["artifact"]["size_bytes"] + source_bytes), second_seconds / merged_seconds
    print(f"{len(adapters)} adapters on {gpus:g} GPU, with {len(set(alone))} different replies")
    print(f"Asked all at once, {own} gave their own reply")
    print(f"{stored:,} bytes stored: {size:.3f} times one base plus the adapters (target: {MOST_BYTES})")
    print(f"The second adapter took {time:.2f} times as long as a merged one (target: {MOST_TIME})")
    return gpus == 1 and own == len(set(alone)) == count and size <= MOST_BYTES and time <= MOST_TIME


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--adapters", type=int, default=50)
    parser.add_argument(
        "--direct", action="store_true", help="take the rest through the steps, with no Airflow"
    )
    options = parser.parse_args()
    env = {"TRYOUT_GPU_CAPACITY": "1", "TRYOUT_SOURCE_PREFIXES": "s3://sources/listed/"}
    with tempfile.TemporaryDirectory() as folder, running_stack(Path(folder) / "home", env) as stack:
        is_met = measure(stack, Path(folder) / "adapter", options.adapters, not options.direct)
    sys.exit(not is_met)


if __name__ == "__main__":
    main()

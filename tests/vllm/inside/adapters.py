"""Runs vLLM's adapter routes and its worker's adapter manager, on the model that imagined_gpu builds."""

from unittest.mock import MagicMock, patch

import imagined_gpu
import torch
from fastapi import FastAPI
from fastapi.testclient import TestClient
from safetensors.torch import save_file
from vllm.config import LoRAConfig
from vllm.entrypoints.openai.models import api_router as model_routes
from vllm.entrypoints.openai.models.protocol import BaseModelPath
from vllm.entrypoints.openai.models.serving import OpenAIServingModels
from vllm.entrypoints.serve.lora import api_router as lora_routes
from vllm.lora import model_manager
from vllm.lora.worker_manager import LRUCacheWorkerLoRAManager


def load_all(folder, name, limits, requests, env, terms=None, ranks=1, rank=0):
    """Gives each request's status and text. `terms` gets what the last adapter adds to each weight."""
    lora = LoRAConfig(**limits)
    with (
        imagined_gpu.built(folder, ranks=ranks, rank=rank, env=env, lora=lora) as (model, settings),
        patch.object(model_manager, "get_punica_wrapper"),  # its kernels
    ):
        worker = LRUCacheWorkerLoRAManager(settings, torch.device("cpu"), model.embedding_modules)
        worker.create_lora_manager(model, settings)
        loaded = []

        async def add_lora(request):
            worker.add_adapter(request)
            loaded.append(request.lora_int_id)

        engine = MagicMock(model_config=settings.model_config, add_lora=add_lora)
        app = FastAPI()
        app.state.openai_serving_models = OpenAIServingModels(engine, [BaseModelPath(name, folder)])
        model_routes.attach_router(app)
        lora_routes.attach_router(app)
        with TestClient(app) as client:
            answers = [client.request("POST" if body else "GET", path, json=body) for path, body in requests]
        if terms:
            save_file(_terms(worker._adapter_manager, loaded[-1]), terms)
        return [(answer.status_code, answer.text) for answer in answers]


def _terms(manager, number):
    """From the buffers that the kernels read, by the names that the modules have before they are fused."""
    slot, terms = manager.lora_index_to_id.index(number), {}
    for name, module in manager.modules.items():
        parts = manager.packed_modules.get(name, [name])
        for part, down, up in zip(parts, module.lora_a_stacked, module.lora_b_stacked, strict=True):
            terms[part] = up[slot, 0].float() @ down[slot, 0].float()
    return terms


def metrics(folder):
    """The page of a server that has had one step with the adapter `a`."""
    from prometheus_client import generate_latest
    from vllm.v1.metrics.loggers import PrometheusStatLogger
    from vllm.v1.metrics.stats import SchedulerStats

    with imagined_gpu.built(folder, lora=LoRAConfig()) as (_, settings):
        step = SchedulerStats(running_lora_adapters={"a": 1}, waiting_lora_adapters={"a": 0})
        PrometheusStatLogger(settings).record(step, None)
    return generate_latest().decode()

"""`/v1/load_lora_adapter` and `/v1/unload_lora_adapter`."""

from starlette.requests import Request
from starlette.responses import Response

from tryout_runtime.api.exchange import AnyBody, read_body
from tryout_runtime.api.schemas import LoadAdapterBody, UnloadAdapterBody
from tryout_runtime.errors import RequestError
from tryout_runtime.service import Service


async def load(service: Service, request: Request) -> Response:
    body = await _read_json(request, service, LoadAdapterBody)
    await service.adapters.load(body.lora_name, body.lora_path, in_place=body.load_inplace)
    return Response(f"Success: LoRA adapter '{body.lora_name}' added successfully.")


async def unload(service: Service, request: Request) -> Response:
    body = await _read_json(request, service, UnloadAdapterBody)
    service.adapters.unload(body.lora_name)
    return Response(f"Success: LoRA adapter '{body.lora_name}' removed successfully.")


async def _read_json(request: Request, service: Service, schema: type[AnyBody]) -> AnyBody:
    if request.headers.get("content-type", "").lower().partition(";")[0] != "application/json":
        raise RequestError("The Content-Type must be application/json.")
    return await read_body(request, service, schema)

"""The route table, and the routes that never run the model."""

import time
from functools import partial

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from tryout_runtime.api import lora
from tryout_runtime.api.classification import classify
from tryout_runtime.api.exchange import error_body, read_body
from tryout_runtime.api.generation import chat, complete
from tryout_runtime.api.metrics import metrics
from tryout_runtime.api.prompts import check_vocabulary, source_of
from tryout_runtime.api.schemas import DetokenizeBody, TokenizeBody
from tryout_runtime.errors import RequestError
from tryout_runtime.service import Service
from tryout_runtime.tokenizer import encode

TOKENIZE_CAP = 131_072  # or twice the context if that is more, as in vLLM


def create_app(service: Service) -> Starlette:
    classifies = service.traits.labels is not None
    routes = [
        ("GET", "/health", health),
        ("GET", "/v1/models", list_models),
        ("GET", "/metrics", metrics),
        ("POST", "/v1/completions", wrong_task if classifies else complete),
        ("POST", "/v1/chat/completions", wrong_task if classifies else chat),
        ("POST", "/classify", classify if classifies else wrong_task),
        ("POST", "/tokenize", tokenize),
        ("POST", "/detokenize", detokenize),
    ]
    if service.updates_adapters:
        routes += [
            ("POST", "/v1/load_lora_adapter", lora.load),
            ("POST", "/v1/unload_lora_adapter", lora.unload),
        ]
    return Starlette(
        routes=[Route(path, partial(handler, service), methods=[method]) for method, path, handler in routes],
        exception_handlers=dict.fromkeys([RequestError, HTTPException, ClientDisconnect, Exception], refuse),
    )


async def refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = RequestError(error.detail, status=error.status_code)
    elif not isinstance(error, RequestError):
        error = RequestError(f"{type(error).__name__}: {error}", status=500)
    return JSONResponse(
        error_body(error), error.status, {"Retry-After": "1"} if error.status == 429 else None
    )


async def wrong_task(service: Service, request: Request) -> Response:
    task = "classifies text" if service.traits.labels else "generates text"
    raise RequestError(f"This model {task}, and does not serve {request.url.path}.", status=404)


async def health(service: Service, request: Request) -> Response:
    return Response()


async def list_models(service: Service, request: Request) -> Response:
    card = {"object": "model", "created": int(time.time()), "owned_by": "tryout"}
    cards = [
        {"id": name, **card, "max_model_len": service.max_model_len, "parent": None} for name in service.names
    ]
    cards += [
        {"id": name, **card, "max_model_len": None, "parent": service.name, "root": path}
        for name, path in service.adapters.paths.items()
    ]
    return JSONResponse({"object": "list", "data": cards})


async def tokenize(service: Service, request: Request) -> Response:
    body = await read_body(request, service, TokenizeBody)
    text, special = await run_in_threadpool(source_of, service, body, body.prompt, "prompt")
    tokens = await run_in_threadpool(encode, service.tokenizer, str(text), add_special_tokens=special)
    if len(tokens) > (cap := max(TOKENIZE_CAP, 2 * service.max_model_len)):
        raise RequestError(
            f"The prompt has {len(tokens)} tokens, and /tokenize takes at most {cap}.", "prompt"
        )
    pieces = [service.tokenizer.id_to_token(token) for token in tokens] if body.return_token_strs else None
    return JSONResponse(
        {"count": len(tokens), "max_model_len": service.max_model_len, "tokens": tokens, "token_strs": pieces}
    )


async def detokenize(service: Service, request: Request) -> Response:
    body = await read_body(request, service, DetokenizeBody)
    check_vocabulary(service, body.tokens, "tokens")
    return JSONResponse({"prompt": service.tokenizer.decode(body.tokens, skip_special_tokens=False)})

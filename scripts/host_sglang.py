"""Hosts SGLang's HTTP server, without a model's weights, for many model folders in one process.

Run it with a Python that has SGLang (see tests/chat/README.md). It listens on loopback only.
`POST /host` with a list of the arguments of `sglang serve` answers with the path prefix under which that
server's routes then are.

SGLang has no route that shows the ids of a request which would generate. So a generating route's path plus
`/render`, which is vLLM's name for such a route, runs SGLang's code up to the point where the request
would go to the scheduler, and answers with its `token_ids`.
"""

import argparse
import contextvars
import datetime
import hashlib
import json
import os
import sys
import traceback
from collections import OrderedDict
from types import SimpleNamespace

import uvicorn
from starlette.datastructures import State
from starlette.requests import Request
from starlette.responses import JSONResponse

_MOST_HOSTED = 24
_hosted = OrderedDict()
_scheduled = contextvars.ContextVar("scheduled")


def prepare(now):
    """Sets SGLang up for a CPU without weights, with the clock of its prompts stopped at `now`."""
    os.environ.update(CUDA_VISIBLE_DEVICES="", HF_HUB_OFFLINE="1", TOKENIZERS_PARALLELISM="false")
    from sglang.srt.entrypoints import harmony_utils, http_server
    from transformers.utils import chat_template_utils

    class Stopped(datetime.datetime):
        @classmethod
        def now(cls, tz=None):
            return now

    chat_template_utils.datetime = Stopped
    harmony_utils.datetime = SimpleNamespace(datetime=Stopped)
    http_server._wait_and_warmup = lambda: None


def manager_class():
    from sglang.srt.managers.tokenizer_manager import TokenizerManager

    class WithoutScheduler(TokenizerManager):
        def init_ipc_channels(self, port_args):
            self.tokenizer_ipc_name = None

        def init_metric_collector_watchdog(self):
            pass

        async def get_internal_state(self):
            return []

        async def generate_request(self, obj, request=None):
            obj.normalize_batch_and_arguments()
            self._init_req_state(obj, request)
            try:
                each = [obj] if obj.is_single else [obj[at] for at in range(obj.batch_size)]
                ids = [list((await self._tokenize_one_request(one)).input_ids) for one in each]
            finally:
                self.rid_to_state.clear()
            _scheduled.get([]).extend(ids)
            raise ValueError("this server has no weights")
            yield

    return WithoutScheduler


async def build(arguments):
    """The steps of SGLang's `launch_server` in the process that tokenizes, short of listening."""
    from sglang.srt import runtime_context
    from sglang.srt.entrypoints import http_server
    from sglang.srt.entrypoints.engine import init_tokenizer_manager
    from sglang.srt.managers.utils import get_request_length_limits
    from sglang.srt.server_args import prepare_server_args

    runtime_context.reset_context()
    server_args = prepare_server_args(["--device=cpu", "--disable-radix-cache", "--model-path", *arguments])
    runtime_context.publish(server_args, role="tokenizer")
    manager, templates = init_tokenizer_manager(server_args, None, manager_class())
    length = manager.model_config.context_len
    manager.max_req_len, manager.max_req_input_len = get_request_length_limits(
        context_len=length, kv_capacity=length, dllm_block_size=0, num_reserved_tokens=0
    )
    limits = {"max_req_len": manager.max_req_len, "max_req_input_len": manager.max_req_input_len}
    shared = http_server._GlobalState(manager, templates, limits)
    http_server.set_global_state(shared)
    server = http_server.app
    server.state, server.server_args = State(), server_args
    server.is_single_tokenizer_mode, server.warmup_thread_kwargs = True, {}
    async with http_server.lifespan(server):
        return runtime_context.snapshot_context(), shared, server.state


def entered(key):
    """SGLang keeps its configuration in globals, so requests to different models must not overlap."""
    from sglang.srt import runtime_context
    from sglang.srt.entrypoints import http_server

    _hosted.move_to_end(key)
    context, shared, http_server.app.state = _hosted[key]
    runtime_context.restore_context(context)
    http_server.set_global_state(shared)
    return http_server.app


async def host(arguments):
    import sglang

    key = hashlib.sha256(json.dumps(arguments).encode()).hexdigest()[:16]
    if key not in _hosted:
        if len(_hosted) >= _MOST_HOSTED:
            _hosted.popitem(last=False)
        try:
            _hosted[key] = await build(arguments)
        except (Exception, SystemExit):
            return JSONResponse({"error": traceback.format_exc()}, 400)
    return JSONResponse({"prefix": f"/{key}", "version": sglang.__version__})


async def render(server, scope, receive, send):
    prompts, refusal = [], []

    async def keep(message):
        refusal.append(message)

    _scheduled.set(prompts)
    try:
        await server(scope, receive, keep)
    except Exception:
        traceback.print_exc(file=sys.stderr)
    if prompts:
        results = [{"token_ids": ids} for ids in prompts]
        reply = JSONResponse(results if scope["path"] == "/v1/completions" else results[0])
        return await reply(scope, receive, send)
    # A stream reports an error after its status.
    if refusal[0]["status"] == 200:
        text = b"".join(message.get("body", b"") for message in refusal).decode()
        return await JSONResponse({"type": "in a stream", "message": text}, 400)(scope, receive, send)
    for message in refusal:
        await send(message)


async def app(scope, receive, send):
    _, key, path = (scope["path"] + "/").split("/", 2)
    if key in _hosted:
        path = "/" + path.removesuffix("/")
        route = path.removesuffix("/render")
        inner = {**scope, "path": route, "raw_path": route.encode()}
        server = entered(key)
        return await (server(inner, receive, send) if route == path else render(server, inner, receive, send))
    if key == "host":
        reply = await host(await Request(scope, receive).json())
    else:
        reply = JSONResponse({"error": "no such server is hosted"}, 410)
    await reply(scope, receive, send)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8912)
    parser.add_argument("--now", type=datetime.datetime.fromisoformat, default="2026-03-14T09:26:53")
    options = parser.parse_args()
    prepare(options.now)
    uvicorn.run(app, host="127.0.0.1", port=options.port, lifespan="off", log_level="critical")

"""Hosts vLLM's render server for many model folders in one process, since each start costs a CPU-minute.

Run it with a Python that has vLLM (see tests/chat/README.md). It listens on loopback only.
`POST /host` with a list of the arguments of `vllm launch render` answers with the path prefix under
which that server's routes then are.
"""

import argparse
import datetime
import gc
import hashlib
import json
import os
import traceback
from collections import OrderedDict

import uvicorn
from starlette.requests import Request
from starlette.responses import JSONResponse

_MOST_HOSTED = 24
_hosted = OrderedDict()


def prepare(now):
    """Sets vLLM up for a CPU without weights, with the clock of its prompts stopped at `now`."""
    os.environ.update(
        VLLM_TARGET_DEVICE="cpu",
        CUDA_VISIBLE_DEVICES="",
        HF_HUB_OFFLINE="1",
        VLLM_NO_USAGE_STATS="1",
        VLLM_LOGGING_LEVEL="ERROR",
        VLLM_SYSTEM_START_DATE=now.date().isoformat(),
        TOKENIZERS_PARALLELISM="false",
    )
    import vllm.envs
    from transformers.utils import chat_template_utils
    from vllm.model_executor.models import registry

    class Stopped(datetime.datetime):
        @classmethod
        def now(cls, tz=None):
            return now

    chat_template_utils.datetime = Stopped
    vllm.envs.VLLM_CPU_KVCACHE_SPACE = 0
    # vLLM inspects each architecture in a new process, to keep CUDA out of this one.
    registry._run_in_subprocess = lambda inspect: inspect()


async def build(arguments):
    """The steps of vLLM's entrypoints/launchers/render/entry.py, short of listening."""
    from vllm import AsyncEngineArgs
    from vllm.config import VllmConfig
    from vllm.entrypoints.common.cli_args import make_arg_parser
    from vllm.entrypoints.launchers.app import build_app
    from vllm.entrypoints.launchers.render.app_state import init_render_app_state
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    parsed = make_arg_parser(FlexibleArgumentParser()).parse_args(arguments)
    parsed.model = parsed.model_tag
    engine = AsyncEngineArgs.from_cli_args(parsed)
    model = engine.create_model_config()
    model.quantization = None
    config = VllmConfig(
        model_config=model, structured_outputs_config=engine.create_structured_outputs_config()
    )
    server = build_app(parsed, ("render",))
    await init_render_app_state(config, server.state, parsed)
    return server


async def host(arguments):
    import vllm
    from vllm.tokenizers.registry import cached_get_tokenizer
    from vllm.transformers_utils.processor import cached_get_processor

    key = hashlib.sha256(json.dumps(arguments).encode()).hexdigest()[:16]
    if key not in _hosted:
        if len(_hosted) >= _MOST_HOSTED:
            _hosted.popitem(last=False)[1].state.online_renderer.renderer.shutdown()
            cached_get_tokenizer.cache_clear()
            cached_get_processor.cache_clear()
            gc.collect()
        try:
            _hosted[key] = await build(arguments)
        except (Exception, SystemExit):
            return JSONResponse({"error": traceback.format_exc()}, 400)
    return JSONResponse({"prefix": f"/{key}", "version": vllm.__version__})


async def app(scope, receive, send):
    _, key, path = (scope["path"] + "/").split("/", 2)
    if key in _hosted:
        _hosted.move_to_end(key)
        path = "/" + path.removesuffix("/")
        return await _hosted[key]({**scope, "path": path, "raw_path": path.encode()}, receive, send)
    if key == "host":
        reply = await host(await Request(scope, receive).json())
    else:
        reply = JSONResponse({"error": "no such server is hosted"}, 410)
    await reply(scope, receive, send)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8911)
    parser.add_argument("--now", type=datetime.datetime.fromisoformat, default="2026-03-14T09:26:53")
    options = parser.parse_args()
    prepare(options.now)
    uvicorn.run(app, host="127.0.0.1", port=options.port, lifespan="off", log_level="critical")

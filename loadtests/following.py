"""Follows a real vLLM renderer: through restarts under load, and for what following costs.

    python -m loadtests.following restarts|cost FOLDER VLLM

FOLDER is a model's, with Qwen3's template, and VLLM is the program. Both servers listen on loopback.
"""

import argparse
import contextlib
import itertools
import json
import os
import socket
import statistics
import subprocess
import sys
import threading
import time

import httpx

from loadtests.bench import servers
from loadtests.bench.servers import json_body, running, tokmap_serve

CHAT = "/v1/chat/completions/render"
INTERVAL = 2
OTHER = "{% for m in messages %}<|im_start|>{{ m.role }}: {{ m.content }}<|im_end|>{% endfor %}"
STARTS = {
    "as given": [],
    "another template": ["--chat-template", OTHER],
    "other default kwargs": ["--default-chat-template-kwargs", '{"enable_thinking": false}'],
    "as it was": [],
}
ON_A_CPU = {"VLLM_TARGET_DEVICE": "cpu", "CUDA_VISIBLE_DEVICES": "", "HF_HUB_OFFLINE": "1"}


def chat(number):
    turns = [
        {"role": role, "content": f"Turn {number}: " + "some words " * 35} for role in ("user", "assistant")
    ]
    return {"model": "m", "messages": [*turns, *turns, turns[0]]}


@contextlib.contextmanager
def engine(vllm, folder, port, flags):
    command = [
        vllm,
        "launch",
        "render",
        folder,
        "--host=127.0.0.1",
        f"--port={port}",
        "--served-model-name=m",
    ]
    quiet = {"VLLM_NO_USAGE_STATS": "1", "VLLM_LOGGING_LEVEL": "ERROR"}
    command += ["--max-model-len=8192", "--uvicorn-log-level=error", *flags]
    with (
        subprocess.Popen(command, env=os.environ | ON_A_CPU | quiet) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
    ):
        try:
            while process.poll() is None:
                with contextlib.suppress(httpx.TransportError):
                    client.get("/version")
                    break
                time.sleep(0.1)
            yield client
        finally:
            process.terminate()


def call(port, replies, stop):
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
        for number in itertools.count():
            sent = time.monotonic()
            replies.append((sent, number, client.post(CHAT, json=chat(number))))
            if stop.wait(0.02):
                return


def restarts(vllm, folder, model, port):
    """One tokmap may adopt every setting. The other is held to its own by flags, and has to give way."""
    follow = model, f"--engine-url=http://127.0.0.1:{port}", f"--engine-check-interval={INTERVAL}"
    held = "--chat-template=default", "--default-chat-template-kwargs={}"
    wrong, stop = 0, threading.Event()
    with running(tokmap_serve(*follow)) as free, running(tokmap_serve(*follow, *held)) as bound:
        loads = {"free": (free, []), "held": (bound, [])}
        for server, replies in loads.values():
            threading.Thread(target=call, args=[server.port, replies, stop], daemon=True).start()
        for start, flags in STARTS.items():
            with engine(vllm, folder, port, flags) as client:
                up = time.monotonic()
                time.sleep(2 * INTERVAL + 4)
                for name, (server, replies) in loads.items():
                    since = [each for each in replies[:] if up <= each[0] < up + 2 * INTERVAL + 4]
                    differing = [
                        sent - up
                        for sent, number, reply in since
                        if reply.json().get("token_ids")
                        != client.post(CHAT, json=chat(number)).json()["token_ids"]
                    ]
                    last = max(differing, default=0)
                    late = sum(moment > 2 * INTERVAL for moment in differing)
                    wrong += late or not since
                    state = httpx.get(f"http://127.0.0.1:{server.port}/engine", trust_env=False).json()[
                        "state"
                    ]
                    print(
                        f"{start:21} {name}: {state:8} the last other reply after {last:.1f} s; "
                        f"{late} of {len(since)} after two intervals"
                    )
        stop.set()
    return wrong


def cost(vllm, folder, model, port):
    commands = {
        "alone": tokmap_serve(model),
        "following": tokmap_serve(model, f"--engine-url=http://127.0.0.1:{port}"),
    }
    bodies = [json_body(**chat(number) | {"model": None}) for number in range(20_000)]
    with engine(vllm, folder, port, []):
        laps = {name: [] for name in commands}
        for _, (name, command) in itertools.product(range(9), commands.items()):
            with running(command) as server:
                laps[name].append(server.seconds_to_first_answer)
        with running(commands["alone"]) as alone, running(commands["following"]) as following:
            url = f"http://127.0.0.1:{following.port}/engine"
            while json.loads(httpx.get(url, trust_env=False).content)["state"] != "agrees":
                time.sleep(0.1)
            races = [servers.race({"alone": alone, "following": following}, bodies, CHAT) for _ in range(2)]
    rates = {name: statistics.mean(race[name]["per_second"] for race in races) for name in commands}
    for name in commands:
        seconds, memory = statistics.median(laps[name]), races[-1][name]["pss_mb"]
        print(
            f"{name:10} {rates[name]:8,.0f} chats a second, {memory:.0f} MB, first answer in {seconds:.3f} s"
        )
    print(f"Following keeps {rates['following'] / rates['alone']:.1%} of the rate; the target is 95%")
    return rates["following"] < 0.95 * rates["alone"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["restarts", "cost"])
    parser.add_argument("folder")
    parser.add_argument("vllm")
    options = parser.parse_args()
    with socket.create_server(("127.0.0.1", 0)) as free_port:
        engines_port = free_port.getsockname()[1]
    with servers.compiled(options.folder) as compiled:
        part = restarts if options.part == "restarts" else cost
        sys.exit(bool(part(options.vllm, options.folder, f"m={compiled}", engines_port)))

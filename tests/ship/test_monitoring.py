"""The dashboard and the alert rules, against a real Prometheus that scrapes a real server."""

import contextlib
import json
import math
import re
import signal
import time

import httpx
import yaml

import support
from server.following import stand_in
from serving import read_reply, request_bytes, serve, text, wait_for
from ship.programs import ROOT, answers, background, free_port, run

FOLDER = ROOT / "deploy/monitoring"
DASHBOARD = json.loads((FOLDER / "dashboard.json").read_text())
RULES = yaml.safe_load((FOLDER / "alerts.yaml").read_text())["groups"][0]["rules"]
# What Grafana fills in.
VARIABLES = {"$job": ".*", "$instance": ".*", "$__rate_interval": "5m", "$__range": "1h"}


def test_every_alert_passes_its_promtool_test():
    run("promtool", "test", "rules", FOLDER / "alerts_test.yaml")
    cases = yaml.safe_load((FOLDER / "alerts_test.yaml").read_text())["tests"]
    fired = {test["alertname"] for case in cases for test in case["alert_rule_test"] if test["exp_alerts"]}
    assert fired == {rule["alert"] for rule in RULES}


@contextlib.contextmanager
def prometheus(folder, port):
    """Gives a function from a query to its values."""
    job = {"job_name": "tokmap", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
    config = {"global": {"scrape_interval": "500ms"}, "scrape_configs": [job]}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    flags = [f"--config.file={folder}/config.yaml", f"--storage.tsdb.path={folder}/data", "--log.level=warn"]

    def query(expression):
        for name, value in VARIABLES.items():
            expression = expression.replace(name, value)
        reply = httpx.get(f"http://{address}/api/v1/query", params={"query": expression}, trust_env=False)
        assert reply.is_success, reply.text
        values = [float(series["value"][1]) for series in reply.json()["data"]["result"]]
        return [value for value in values if math.isfinite(value)]

    with background("prometheus", *flags, f"--web.listen-address={address}"):
        wait_for(lambda: answers(f"http://{address}/-/ready"))
        yield query


@contextlib.contextmanager
def trouble(server, seed):
    """Some of everything that the dashboard shows. The queue stays full inside the block."""
    for size in 100, 10_000, 100_000:
        server.ask("/decode", ids=server.ask("/encode", text=text(size, seed))["ids"])
    assert server.post("/encode", json={"text": 1}).status_code == 400
    server.ask("/tokenize", messages=[{"role": "user", "content": text(900)}])
    reloads = server.metric("tokmap_reloads_total")
    server.process.send_signal(signal.SIGHUP)
    server.wait_for("tokmap_reloads_total", reloads + 1)
    # Too large for the spare worker, so it queues.
    body = {"text": "a " * 200_000}
    with server.paused() as workers, server.send(request_bytes("/count", body)) as running:
        server.wait_for("tokmap_workers_busy", 1)
        with server.send(request_bytes("/count", body)):
            server.wait_for("tokmap_queue_depth", 1)
            assert server.post("/count", json=body).status_code == 429
            time.sleep(1)
            yield
        server.wait_for("tokmap_queue_depth", 0)
        for worker in workers:
            worker.kill()
        assert read_reply(running)[0] == 200


def selectors():
    """Each metric that an alert reads, with the labels that it selects by."""
    for rule in RULES:
        for metric, matchers in re.findall(r"\b(up|tokmap_\w+)(?:{(.*?)})?", rule["expr"]):
            present = ",".join(f'{label}!=""' for label in re.findall(r"(\w+)[=!]", matchers))
            yield f"count({metric}{{{present}}})"


def test_every_dashboard_query_and_alert_selector_has_data(tmp_path):
    port = free_port()
    arguments = [support.compiled("gpt2"), f"--port={port}", "--max-queue-requests=2"]
    arguments.append("--chat-template=<|endoftext|>{{ messages[0].content }}")
    queries = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
    queries += selectors()
    silent = [each for each in queries if "tokmap_engine_" not in each]
    with prometheus(tmp_path, port) as query:
        # This engine has another model, so tokmap gives way to it.
        with (
            stand_in.running() as engine,
            serve(*arguments, f"--engine-url={engine.url}", "--engine-check-interval=0.5") as server,
        ):

            def follows():
                server.post("/tokenize", json={"prompt": "Hello"})
                return all(any(query(each)) for each in queries if each not in silent)

            wait_for(follows)
        with serve(*arguments) as server:
            for seed in range(20):
                with trouble(server, seed):
                    silent = [expression for expression in silent if not any(query(expression))]
                if not silent:
                    break
            assert not silent

            for variable in DASHBOARD["templating"]["list"][1:]:
                selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
                assert query(f'{selector} unless {{__name__="tokmap_workers", {label}=""}}')

"""What Helm makes of the chart's values. check_kubernetes.py gives the results to a real API server."""

import json

import pytest
import yaml

import support
from server.following import stand_in
from serving import serve, wait_for
from ship.programs import ROOT, attempt, run

CHART = ROOT / "deploy/tokmap"
IMAGE = "example.com/tokmap:1"


def objects(*flags, **values):
    values = json.dumps({"image": IMAGE} | values)
    manifests = run("helm", "template", "qwen", CHART, "--values=-", *flags, input=values)
    return {each["kind"]: each for each in yaml.safe_load_all(manifests) if each}


def pod(**values):
    return objects(**values)["Deployment"]["spec"]["template"]["spec"]


def container(**values):
    return pod(**values)["containers"][0]


def variables(container):
    named = {each["name"]: each.get("value") for each in container["env"]}
    assert len(named) == len(container["env"])
    return named


@pytest.mark.parametrize(
    ("chart", "value", "named"),
    [
        ("tokmap", "wokers=4", "wokers"),
        ("tokmap", "autoscaling.enable=false", "enable"),
        ("tokmap", "resources.limit.memory=1Gi", "limit"),
        ("tokmap", "image.name=a", "name"),
        ("tokmap", "workers=two", "workers"),
        ("tokmap", "config.workers=2", "config"),
        ("tokmap", "engine.name=tgi", "name"),
        ("tokmap", "engine.url=vllm:8000", "url"),
        ("monitoring", "label.release=a", "label"),
    ],
)
def test_a_wrong_value_is_refused_by_name(chart, value, named):
    needed = [f"--set=image={IMAGE}"] if chart == "tokmap" and not value.startswith("image") else []
    refused = attempt("helm", "template", ROOT / "deploy" / chart, *needed, f"--set={value}")
    assert refused.returncode and "schema" in refused.stderr and named in refused.stderr


def test_the_schema_and_the_defaults_have_the_same_values():
    described = json.loads((CHART / "values.schema.json").read_text())["properties"]
    assert (
        described.keys() - {"global", "enabled"} == yaml.safe_load((CHART / "values.yaml").read_text()).keys()
    )


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        ({"repository": "a", "tag": "b"}, "a:b"),
        ({"repository": "a", "tag": 20261231}, "a:20261231"),
        ({"repository": "a", "digest": "sha256:00"}, "a@sha256:00"),
    ],
)
def test_an_image_may_be_given_in_parts(image, expected):
    assert container(image=image)["image"] == expected


def test_large_numbers_keep_their_digits():
    made = container(args=["--max-body-bytes", 1048576, 0.5], env=[{"name": "SIZE", "value": 33554432}])
    assert made["args"][-3:] == ["--max-body-bytes", "1048576", "0.5"]
    assert variables(made)["SIZE"] == "33554432"


def test_the_hub_client_writes_only_to_the_scratch_volume():
    made = container()
    (scratch,) = [mount["mountPath"] for mount in made["volumeMounts"]]
    assert all(variables(made)[name].startswith(scratch) for name in ("HOME", "HF_XET_CACHE"))
    assert variables(container(env=[{"name": "HOME", "value": "/cache"}]))["HOME"] == "/cache"


@pytest.mark.parametrize(
    ("own", "workers", "json_log"), [("", 2, True), ("workers=1\nlog-format='text'", 1, False)]
)
def test_a_config_wins_over_the_charts_settings(tmp_path, own, workers, json_log):
    (tmp_path / "tokmap.toml").write_text(f"{own}\n[models.m]\nsource = '{support.compiled('gpt2')}'")
    flags = container(existingConfigMap="mine")["args"]
    flags = [flag.replace("/etc/tokmap/config", str(tmp_path)) for flag in flags]
    with serve(*flags, env={"TOKMAP_WORKERS": ""}) as server:
        server.wait_for("tokmap_workers", workers)
        assert server.log().startswith("{") == json_log


@pytest.mark.parametrize("config", ["", "mine"])
def test_the_pod_follows_the_engine_with_its_key(tmp_path, config):
    source = support.compiled("smollm2")
    (tmp_path / "tokmap.toml").write_text(f"[models.m]\nsource = '{source}'")
    with stand_in.running(kind="sglang", key="secret") as engine:
        values = {"name": "sglang", "url": engine.url, "existingSecret": "engine", "key": "token"}
        made = container(engine=values, existingConfigMap=config, workers=1)
        flags = [flag.replace("/etc/tokmap/config", str(tmp_path)) for flag in made["args"]]
        (key,) = [each for each in made["env"] if "valueFrom" in each]
        assert key["valueFrom"] == {"secretKeyRef": {"name": "engine", "key": "token"}}
        environment = {"TOKMAP_SOURCES": str(source)} | variables(made) | {key["name"]: "secret"}
        with serve(*flags, "--drain-delay=0", env=environment) as server:
            wait_for(lambda: server.get("/engine").json()["state"] != "unchecked")
    assert "sglang" in str(flags)


def test_a_network_policy_must_let_the_engine_be_reached():
    values = f"image={IMAGE},engine.url=http://vllm:8000,networkPolicy.enabled=true"
    assert "networkPolicy.egress" in attempt("helm", "template", CHART, f"--set={values}").stderr
    run("helm", "template", CHART, f"--set={values},networkPolicy.egress[0].ports[0].port=8000")


def test_the_values_that_operators_expect():
    copier = {"name": "copy", "image": "busybox"}
    made = objects(
        nameOverride="ids",
        fullnameOverride="tokmap-ids",
        serviceAccount={"create": True, "annotations": {"role": "reader"}},
        podSecurityContext={"fsGroup": 2000000},
        securityContext={"readOnlyRootFilesystem": False},
        initContainers=[copier],
        service={"annotations": {"internal": "true"}},
        terminationGracePeriodSeconds=200,
    )
    assert {each["metadata"]["name"] for each in made.values()} == {"tokmap-ids"}
    assert made["ServiceAccount"]["metadata"]["annotations"] == {"role": "reader"}
    assert made["Service"]["metadata"]["annotations"] == {"internal": "true"}
    assert made["Service"]["spec"]["selector"]["app.kubernetes.io/name"] == "ids"
    spec = made["Deployment"]["spec"]["template"]["spec"]
    assert (spec["serviceAccountName"], spec["automountServiceAccountToken"]) == ("tokmap-ids", False)
    assert (spec["initContainers"], spec["terminationGracePeriodSeconds"]) == ([copier], 200)
    assert spec["securityContext"] == pod()["securityContext"] | {"fsGroup": 2000000}
    writable = container()["securityContext"] | {"readOnlyRootFilesystem": False}
    assert spec["containers"][0]["securityContext"] == writable


def test_an_existing_service_account_is_only_named():
    made = objects(serviceAccount={"name": "mine"})
    assert "ServiceAccount" not in made
    assert made["Deployment"]["spec"]["template"]["spec"]["serviceAccountName"] == "mine"


def test_values_reused_from_the_first_chart_give_the_same_pod():
    """`helm upgrade --reuse-values` brings none of the defaults that were added since."""
    added = ["serviceAccount", "podSecurityContext", "securityContext", "terminationGracePeriodSeconds"]
    added.append("engine")
    assert pod(**dict.fromkeys(added)) == pod()

"""`make check-kubernetes`: a server-side dry run of deploy/ against a real API server.

The make target runs this in a network namespace of its own, so the fixed ports are private. CRDS may name a
folder of the Prometheus Operator's definitions; without it, the fields of its three kinds go unchecked.
"""

import json
import os

import pytest
import trustme
import yaml

import tokmap
from serving import serve, wait_for
from ship.programs import ROOT, attempt, background, run
from ship.test_chart import CHART, IMAGE
from source_samples import byte_level

EVERY_OPTION = {
    "workers": 3,
    "args": ["--alias=*", '--default-chat-template-kwargs={"enable_thinking": false}'],
    "env": [{"name": "TOKMAP_MAX_MODEL_LEN", "value": "4096"}],
    "apiKeySecret": "key",
    "engine": {"name": "vllm", "url": "http://127.0.0.1:8001", "existingSecret": "engine"},
    "imagePullSecrets": [{"name": "registry"}],
    "autoscaling": {"enabled": False},
    "disruptionBudget": {"enabled": False},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "podAnnotations": {"note": "yes"},
    "podLabels": {"team": "search"},
    "nodeSelector": {"kubernetes.io/arch": "arm64"},
    "tolerations": [{"operator": "Exists"}],
    "affinity": {"podAntiAffinity": {}},
    "priorityClassName": "high",
    "schedulerName": "other",
    "topologySpreadConstraints": [
        {"topologyKey": "zone", "maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}}
    ],
    "serviceAccount": {"create": True, "annotations": {"role": "reader"}},
    "service": {"annotations": {"internal": "true"}},
    "podSecurityContext": {"fsGroup": 2000000},
    "envFrom": [{"secretRef": {"name": "hub"}}],
    "networkPolicy": {
        "enabled": True,
        "from": [{"namespaceSelector": {}}],
        "egress": [{"ports": [{"port": 53, "protocol": "UDP"}]}],
    },
}
FLEET = {
    "config": "[models.chat]\nsource = '../../../models/model.tok'\nchat_template = 'chat.jinja'\n",
    "configFiles": {"chat.jinja": " {{ messages[0].content }}: é\n\n"},
    "apiKeys": {"existingSecret": "keys"},
    "extraVolumes": [{"name": "models", "persistentVolumeClaim": {"claimName": "models"}}],
    "extraVolumeMounts": [{"name": "models", "mountPath": "/models"}],
    "networkPolicy": {"enabled": True},
}


@pytest.fixture(scope="module", autouse=True)
def cluster(tmp_path_factory):
    assert not run("ip", "link", "show", "up"), "this needs a new network namespace: run it through make"
    run("ip", "link", "set", "lo", "up")
    folder = tmp_path_factory.mktemp("cluster")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server")
    authority.private_key_pem.write_to_path(folder / "signing")
    token = os.urandom(16).hex()
    (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
    server = {"server": "https://127.0.0.1:6443", "certificate-authority": "ca"}
    config = {
        "clusters": [{"name": "it", "cluster": server}],
        "users": [{"name": "it", "user": {"token": token}}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it", "namespace": "restricted"}}],
        "current-context": "it",
    }
    (folder / "config").write_text(yaml.safe_dump(config))
    flags = [
        "--etcd-servers=http://127.0.0.1:2379",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--tls-cert-file=server",
        "--tls-private-key-file=server",
        "--token-auth-file=tokens",
        "--service-account-issuer=test",
        "--service-account-key-file=signing",
        "--service-account-signing-key-file=signing",
    ]
    with (
        pytest.MonkeyPatch.context() as patch,
        background("etcd", cwd=folder),
        background("kube-apiserver", *flags, cwd=folder),
    ):
        patch.setenv("KUBECONFIG", str(folder / "config"))
        patch.setenv("KUBECACHEDIR", str(folder / "cache"))
        wait_for(lambda: attempt("kubectl", "get", "--raw=/readyz").returncode == 0, 300)
        run("kubectl", "create", "namespace", "restricted")
        levels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        run("kubectl", "label", "namespace", "restricted", *levels)
        run("kubectl", "create", "serviceaccount", "default")
        for kind in "ServiceMonitor", "PodMonitor", "PrometheusRule":
            run("kubectl", "create", "--filename=-", input=definition(kind))
        run("kubectl", "wait", "--for=condition=Established", "customresourcedefinitions", "--all")
        yield


def definition(kind):
    group, plural = "monitoring.coreos.com", f"{kind.lower()}s"
    if folder := os.environ.get("CRDS"):
        return (ROOT / folder / f"{group}_{plural}.yaml").read_text()
    anything = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return json.dumps(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.{group}"},
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": "v1", "served": True, "storage": True, "schema": anything}],
            },
        }
    )


def rendered(chart, **values):
    run("helm", "lint", "--strict", chart, "--values=-", input=json.dumps(values))
    return run("helm", "template", "qwen", chart, "--values=-", input=json.dumps(values))


def dry_run(manifests):
    """The objects by kind, as the API server would store them. A breach of the level is a warning."""
    flags = ["--dry-run=server", "--validate=strict", "--warnings-as-errors", "--output=yaml"]
    stored = yaml.safe_load(run("kubectl", "apply", *flags, "--filename=-", input=manifests))
    return {each["kind"]: each for each in stored.get("items", [stored])}


def selects(labels, metadata):
    return labels and labels.items() <= metadata["labels"].items()


def assert_it_starts(container, folder):
    """The real server takes the container's flags, and answers its probes on its port."""
    (folder / "tokenizer.json").write_text(json.dumps(byte_level()))
    tokmap.compile(folder / "tokenizer.json", folder / "model.tok")
    environment = {each["name"]: each.get("value", "secret") for each in container.get("env", [])}
    environment |= {"TOKMAP_SOURCES": str(folder / "model.tok"), "TOKMAP_PORT": ""}
    (port,) = container["ports"]
    with serve(*container["args"], env=environment) as server:
        assert server.client.base_url.port == port["containerPort"]
        for probe in "startupProbe", "readinessProbe", "livenessProbe":
            assert container[probe]["httpGet"]["port"] in (port["name"], port["containerPort"])
            assert server.get(container[probe]["httpGet"]["path"]).status_code == 200


def test_the_chart_with_its_defaults(tmp_path):
    objects = dry_run(rendered(CHART, image=IMAGE))
    assert objects.keys() == {"Deployment", "Service", "HorizontalPodAutoscaler", "PodDisruptionBudget"}
    pod = objects["Deployment"]["spec"]["template"]
    assert selects(objects["Service"]["spec"]["selector"], pod["metadata"])
    assert selects(objects["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"], pod["metadata"])
    scaled = objects["HorizontalPodAutoscaler"]["spec"]["scaleTargetRef"]["name"]
    assert scaled == objects["Deployment"]["metadata"]["name"] == "qwen-tokmap"
    assert_it_starts(pod["spec"]["containers"][0], tmp_path)


def test_the_chart_with_every_option(tmp_path):
    objects = dry_run(rendered(CHART, image=IMAGE, **EVERY_OPTION))
    assert objects.keys() == {"Deployment", "Service", "ServiceAccount", "ServiceMonitor", "NetworkPolicy"}
    monitor = objects["ServiceMonitor"]
    assert selects(EVERY_OPTION["serviceMonitor"]["labels"], monitor["metadata"])
    assert selects(monitor["spec"]["selector"]["matchLabels"], objects["Service"]["metadata"])
    pod = objects["Deployment"]["spec"]["template"]["spec"]
    placing = "affinity", "nodeSelector", "tolerations", "topologySpreadConstraints"
    for field in *placing, "imagePullSecrets", "priorityClassName", "schedulerName":
        assert pod[field] == EVERY_OPTION[field]
    assert pod["containers"][0]["envFrom"] == EVERY_OPTION["envFrom"]
    policy, given = objects["NetworkPolicy"]["spec"], EVERY_OPTION["networkPolicy"]
    assert (policy["ingress"][0]["from"], policy["egress"]) == (given["from"], given["egress"])
    assert_it_starts(pod["containers"][0], tmp_path)


def test_the_chart_with_a_config_and_keys(tmp_path):
    """The volumes are laid out under a folder, which stands for the container's root."""
    objects = dry_run(rendered(CHART, image=IMAGE, **FLEET))
    pod, policy = objects["Deployment"]["spec"]["template"], objects["NetworkPolicy"]["spec"]
    assert selects(policy["podSelector"]["matchLabels"], pod["metadata"])
    assert (policy["ingress"][0]["from"], policy.get("egress")) == ([{"podSelector": {}}], None)
    (container,), volumes = pod["spec"]["containers"], {each["name"]: each for each in pod["spec"]["volumes"]}
    assert volumes["config"]["configMap"]["name"] == objects["ConfigMap"]["metadata"]["name"]
    assert volumes["keys"]["secret"]["secretName"] == "keys"
    folders = {each["name"]: tmp_path / each["mountPath"][1:] for each in container["volumeMounts"]}
    for folder in folders.values():
        folder.mkdir(parents=True)
    assert objects["ConfigMap"]["data"] == {"tokmap.toml": FLEET["config"], **FLEET["configFiles"]}
    for name, text in objects["ConfigMap"]["data"].items():
        (folders["config"] / name).write_text(text)
    (folders["keys"] / "api-keys").write_text("one\ntwo\n")
    (tmp_path / "tokenizer.json").write_text(json.dumps(byte_level()))
    tokmap.compile(tmp_path / "tokenizer.json", folders["models"] / "model.tok")
    flags = [flag.replace("=/", f"={tmp_path}/") for flag in container["args"]]
    environment = {each["name"]: each.get("value", "") for each in container["env"]}
    with serve(*flags, env=environment, headers={"Authorization": "Bearer two"}) as server:
        reply = server.ask("/apply-template", model="chat", messages=[{"role": "user", "content": "Hi"}])
        assert reply["prompt"].startswith(" Hi: é")
        (folders["keys"] / "api-keys").write_text("one\n")
        wait_for(lambda: server.get("/models").status_code == 401)


def test_helm_installs_upgrades_and_removes_the_chart():
    assert "set `image`" in attempt("helm", "install", "tokmap", CHART).stderr
    assert "tokmap.restricted.svc:8000" in run("helm", "install", "tokmap", CHART, f"--set=image={IMAGE}")
    run("helm", "upgrade", "tokmap", CHART, "--reuse-values", "--set=workers=4")
    assert "--workers=4" in run("kubectl", "get", "deployment/tokmap", "--output=yaml")
    run("helm", "uninstall", "tokmap")


def test_the_sidecar_and_the_monitoring_chart(tmp_path):
    flags = ["--local", f"--filename={ROOT}/deploy/sidecar.yaml", "--output=yaml"]
    pod = dry_run(run("kubectl", "set", "image", *flags, f"tokmap={IMAGE}"))["Deployment"]["spec"]["template"]
    (sidecar,) = pod["spec"]["initContainers"]
    assert (sidecar["image"], sidecar["restartPolicy"]) == (IMAGE, "Always")
    assert_it_starts(sidecar, tmp_path)

    folder = ROOT / "deploy/monitoring"
    objects = dry_run(rendered(folder, labels={"release": "prometheus"}))
    monitor = objects["PodMonitor"]["spec"]
    assert selects(monitor["selector"]["matchLabels"], pod["metadata"])
    assert monitor["podMetricsEndpoints"][0]["port"] == sidecar["ports"][0]["name"]
    assert objects["PrometheusRule"]["spec"] == yaml.safe_load((folder / "alerts.yaml").read_text())
    assert objects["ConfigMap"]["data"]["tokmap.json"] == (folder / "dashboard.json").read_text()


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ('"runAsNonRoot":true', '"runAsNonRoot":false', "PodSecurity"),
        ("periodSeconds", "period", "unknown field"),
    ],
)
def test_the_dry_run_refuses_a_faulty_manifest(right, wrong, complaint):
    with pytest.raises(AssertionError, match=complaint):
        dry_run(rendered(CHART, image=IMAGE).replace(right, wrong))

"""The recipes for datasets and Ray Data, each in a process of its own, as a user would run them."""

import json
import os
import shutil
import subprocess
import sys
import tempfile

import pyarrow as pa
import pytest
from pyarrow import parquet

import support
from project.walkthrough import recipes

DATASETS, RAY = recipes()["Hugging Face datasets"], recipes()["Ray Data"]


@pytest.fixture
def texts(tmp_path):
    texts = [text[:500] for text in support.documents("multilingual", 40)]
    parquet.write_table(pa.table({"id": range(len(texts)), "text": texts}), tmp_path / "corpus.parquet", 5)
    return texts


def expected(name, texts):
    return [each.ids for each in support.reference(name).encode_batch(texts)]


def test_datasets_keeps_its_cache_for_as_long_as_the_tokenizer_is_the_same(tmp_path, texts):
    (tmp_path / "job.py").write_text(
        f"""
import json, sys, tokmap
for path in sys.argv[1:]:
    t = tokmap.Tokenizer.open(path)
    exec({DATASETS!r})
    print(json.dumps([encoded.cache_files, encoded[:]["input_ids"]]))
"""
    )

    def results(*paths):
        environment = os.environ | {"HF_DATASETS_CACHE": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "1"}
        output = subprocess.check_output([sys.executable, "job.py", *paths], cwd=tmp_path, env=environment)
        return [*map(json.loads, output.splitlines())]

    ((files, ids),) = results(shutil.copy(support.compiled("gpt2"), tmp_path / "model.tok"))
    assert len(files) == 2 and ids == expected("gpt2", texts)
    written = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("cache-*.arrow")}

    # The same tokenizer in another place, and then another tokenizer in the same place.
    same, other = results(
        support.compiled("gpt2"), shutil.copy(support.compiled("bert"), tmp_path / "model.tok")
    )
    assert same == [files, ids]
    assert written == {path: path.stat().st_mtime_ns for path in written}
    assert other[0] != files and other[1] == expected("bert", texts)


@pytest.mark.full
def test_rays_workers_need_not_see_the_drivers_file(tmp_path, texts):
    packages = os.environ.get("TOKMAP_TEST_RAY") or support.unavailable("make test-full installs Ray")
    # Its network has only loopback, and no process of Ray's outlives it.
    alone = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
    if subprocess.run([*alone, "true"]).returncode:
        support.unavailable("Ray is run in namespaces of its own, which this system does not allow")
    shutil.copy(support.compiled("gpt2"), tmp_path / "model.tok")
    (tmp_path / "job.py").write_text(
        f"""
import os, ray, tokmap
t = tokmap.Tokenizer.open("model.tok")
os.remove("model.tok")
ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=200 << 20)
{RAY}
"""
    )
    # Without this file Ray asks the clouds' metadata servers where it is, even with its statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    # The paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory() as short:
        environment = os.environ | {
            "HOME": str(tmp_path),
            "PYTHONPATH": packages,
            "RAY_TMPDIR": short,
            "RAY_USAGE_STATS_ENABLED": "0",
            # Without clusters, its address is loopback.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "TOKMAP_CACHE_DIR": str(tmp_path / "cache"),
        }
        command = [*alone, "sh", "-c", 'ip link set lo up && "$0" job.py', sys.executable]
        subprocess.run(command, cwd=tmp_path, env=environment, check=True, timeout=300)
    table = parquet.read_table(tmp_path / "encoded").sort_by("id")
    assert table["input_ids"].to_pylist() == expected("gpt2", texts)
    assert [path.read_bytes() for path in tmp_path.rglob("*.tok")] == [support.compiled("gpt2").read_bytes()]

"""Real servers, each started once for the modules here."""

import pytest

import support
import tokmap
from chat import peers, samples
from serving import serve


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    parent = tmp_path_factory.mktemp("models")
    templates = {"qwen": samples.QWEN3, "llama3": samples.LLAMA}
    return {
        name: peers.model_folder(parent, name, samples.template(stem)) for name, stem in templates.items()
    }


@pytest.fixture(scope="session")
def files(folders):
    paths = {name: folder.with_suffix(".tok") for name, folder in folders.items()}
    for name, path in paths.items():
        tokmap.compile(folders[name], path)
    return paths


@pytest.fixture(scope="session")
def llama(files):
    """One model, as a sidecar has."""
    with serve(files["llama3"], "--alias", "sql-lora") as server:
        yield server


@pytest.fixture(scope="session")
def several(files):
    with serve(*files.values(), support.compiled("bert"), "--trust-request-chat-template") as server:
        yield server


@pytest.fixture(scope="session")
def engines(folders):
    with peers.vllm_rs(folders["qwen"]) as qwen, peers.vllm_rs(folders["llama3"]) as llama3:
        yield {"qwen": qwen, "llama3": llama3}


@pytest.fixture(scope="session")
def reference(folders):
    """transformers' tokenizer for the model that `llama` serves."""
    import transformers

    return transformers.AutoTokenizer.from_pretrained(folders["llama3"])

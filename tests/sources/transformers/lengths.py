"""Folders whose lengths vLLM derives in different ways. Run it to record them from scripts/host_vllm.py."""

import json
import sys
import tempfile
from pathlib import Path

RECORD = Path(__file__).with_suffix(".json")


def model(architecture, model_type, **settings):
    return {"config.json": {"architectures": [architecture], "model_type": model_type, **settings}}


def llama(**settings):
    return model("LlamaForCausalLM", "llama", **{"max_position_embeddings": 2048} | settings)


def rope(kind, key="rope_type", **more):
    return llama(rope_scaling={key: kind, "factor": 4.0, **more})


def bert(**settings):
    stated = {"tokenizer_config.json": {"model_max_length": 300, "tokenizer_class": "TokenizersBackend"}}
    return model("BertModel", "bert", max_position_embeddings=512, **settings) | stated


_ORIGINAL = {"original_max_position_embeddings": 1024}
_LONG = {"type": "longrope", "short_factor": [1.0] * 48, "long_factor": [2.0] * 48}
_PARAMS = {"dim": 64, "n_layers": 1, "head_dim": 8, "hidden_dim": 64, "n_heads": 8, "n_kv_heads": 8}
_MISTRAL = model("MistralForCausalLM", "mistral", max_position_embeddings=4096)
CASES = {
    "the tokenizer's is ignored": llama() | {"tokenizer_config.json": {"model_max_length": 100}},
    "linear": rope("linear"),
    "linear, in the old spelling": rope("linear", "type"),
    "linear, in the new spelling": llama(rope_parameters={"rope_type": "linear", "factor": 1.5}),
    "dynamic": rope("dynamic"),
    "yarn": rope("yarn", **_ORIGINAL),
    "yarn from the stated length": rope("yarn", original_max_position_embeddings=2048),
    "llama3": rope("llama3", low_freq_factor=1.0, high_freq_factor=4.0, **_ORIGINAL),
    "longrope": model(
        "Phi3ForCausalLM", "phi3", max_position_embeddings=8192, rope_scaling=_LONG, **_ORIGINAL
    ),
    "gemma3": model(
        "Gemma3ForCausalLM",
        "gemma3_text",
        max_position_embeddings=4096,
        rope_scaling={"rope_type": "linear", "factor": 8.0},
    ),
    "cohere": model("CohereForCausalLM", "cohere", max_position_embeddings=8192, model_max_length=131072),
    "the least of several": llama(seq_length=1500, max_sequence_length=1800),
    "a class's default": model("Qwen3ForCausalLM", "qwen3"),
    "none stated": model("BloomForCausalLM", "bloom") | {"tokenizer_config.json": {"model_max_length": 100}},
    "gpt2": model("GPT2LMHeadModel", "gpt2", n_positions=1000),
    "absolute positions": bert(position_embedding_type="absolute"),
    "other positions": bert(),
    "sentence-transformers": bert() | {"sentence_bert_config.json": {"max_seq_length": 256}},
    "mistral's own config": _MISTRAL
    | {"params.json": _PARAMS | {"vocab_size": 300, "norm_eps": 1e-5, "max_position_embeddings": 5000}},
    "mistral's own config, with none": _MISTRAL
    | {"params.json": _PARAMS | {"vocab_size": 300, "norm_eps": 1e-5}},
}


def fill(folder, name):
    from source_samples import byte_level, tekken, write

    files = {"tokenizer.json": byte_level()} | CASES[name]
    if "params.json" in files:
        files |= {"tekken.json": tekken(), "consolidated.safetensors": b"\2\0\0\0\0\0\0\0{}"}
    return write(folder, files)


def record():
    import httpx

    lengths = {}
    with (
        tempfile.TemporaryDirectory() as top,
        httpx.Client(base_url="http://127.0.0.1:8911", timeout=600) as vllm,
    ):
        for number, name in enumerate(CASES):
            hosted = vllm.post(
                "/host", json=[str(fill(Path(top, str(number)), name)), "--tokenizer-mode=hf"]
            ).json()
            if "error" in hosted:
                sys.exit(hosted["error"])
            lengths[name] = vllm.get(hosted["prefix"] + "/v1/models").json()["data"][0]["max_model_len"]
    RECORD.write_text(json.dumps({"vllm": hosted["version"], "lengths": lengths}, indent=1) + "\n")


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[2]))
    record()

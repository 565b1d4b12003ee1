"""Models whose chats go through a template."""

import functools
import json
import shutil

import huggingface_hub

import support
from chat import generate, samples
from chat.recording import CHAT, COMPLETION, Suite

CHATML = ("<|im_start|>", "<|im_end|>", "<|endoftext|>")
PHI = ("<s>", "</s>", "<|user|>", "<|end|>")


def qwen(folder):
    (folder / "tokenizer.json").symlink_to(support.tokenizer_json("qwen"))
    config = {"eos_token": "<|im_end|>", "chat_template": samples.template(samples.QWEN3)}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    generate.write_config(folder)


def smollm2(folder):
    """As published. Its class drops the file's split of digits."""
    for name in ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "config.json"):
        shutil.copyfile(huggingface_hub.hf_hub_download(support.HUB_MODELS["smollm2"], name), folder / name)


def llama2(folder):
    """Its file puts a ▁ after each special token, and its class does not."""
    (folder / "tokenizer.json").symlink_to(support.tokenizer_json("mistral_v1"))
    template = support.data_folder() / "llama.cpp" / "templates" / "microsoft-Phi-3.5-mini-instruct.jinja"
    added = {
        str(32000 + at): {"content": token, "special": True, "normalized": False, "rstrip": at > 0}
        for at, token in enumerate(["<|system|>", "<|user|>", "<|assistant|>", "<|end|>"])
    }
    config = {
        **{"tokenizer_class": "LlamaTokenizer", "legacy": False, "add_bos_token": True},
        **{"added_tokens_decoder": added, "chat_template": template.read_text(encoding="utf-8")},
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    generate.write_config(folder, "LlamaForCausalLM", "llama")


def _without_template(model_type):
    """Only the type picks vLLM's fallback, so the rest is a small text model."""

    def fill(folder):
        vocabulary = {chr(code): code for code in range(128)}
        model = {"type": "BPE", "vocab": vocabulary, "merges": [], "unk_token": "?"}
        (folder / "tokenizer.json").write_text(
            json.dumps({"version": "1.0", "added_tokens": [], "model": model})
        )
        config = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "eos_token": "</s>"}
        (folder / "tokenizer_config.json").write_text(json.dumps(config))
        generate.write_config(folder, model_type=model_type)

    return fill


def _counted(draw):
    return "/tokenize", generate.chat(draw)


def cut(draw):
    """Prompts that are cut, with the tokens that the tokenizer adds."""
    body = draw.choice([{"prompt": "A" + generate.words(draw, PHI)}, generate.chat(draw, PHI)])
    body |= {"add_special_tokens": draw.random() < 0.8, "return_token_offsets": draw.random() < 0.4}
    body["truncate_prompt_tokens"] = draw.choice([0, 1, 1, 2, 2, 3, 5, 9, 30, -1])
    body["truncation_side"] = draw.choice([None, "left", "right"])
    return COMPLETION if "prompt" in body else CHAT, body


def _with_both_ends(folder):
    llama2(folder)
    file = json.loads((folder / "tokenizer.json").read_bytes())
    ends = {"type": "RobertaProcessing", "cls": ["<s>", 1], "sep": ["</s>", 2]}
    (folder / "tokenizer.json").unlink()
    ends |= {"trim_offsets": False, "add_prefix_space": False}
    (folder / "tokenizer.json").write_text(json.dumps(file | {"post_processor": ends}))


def _requests(tokens):
    return functools.partial(generate.request, tokens=tokens)


SUITES = [
    Suite("qwen3", qwen, _requests(CHATML)),
    Suite("smollm2", smollm2, _requests(CHATML)),
    Suite("llama2", llama2, _requests(PHI)),
    Suite("llama2_cut", _with_both_ends, cut, 100),
    *(
        Suite(f"fallback_{kind}", _without_template(kind), _counted, 40, {"max_model_len": 64})
        for kind in (
            "blip-2",
            "clip",
            "deepseek_ocr2",
            "deepseek_vl_v2",
            "minicpmv4_6",
            "paligemma",
            "siglip",
        )
    ),
]

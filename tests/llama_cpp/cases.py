"""The GGUF files that are compared with llama.cpp, and tokmap's answers for them."""

import tokmap
from llama_cpp import samples
from tokmap import loading
from tokmap.runtime.decoding import pieces
from tokmap.sources.formats.gguf import patterns
from tokmap.sources.formats.gguf.keys import Keys

REAL = """
    aquila baichuan bert-bge command-r deepseek-coder deepseek-llm falcon gemma-4 gpt-2 gpt-neox llama-bpe
    llama-spm mpt nomic-bert-moe phi-3 qwen2 qwen35 refact starcoder
""".split()  # noqa: SIM905
BYTE_LEVEL = [name for name, pre in patterns.BY_NAME.items() if not pre.marks_spaces]
NAMES = [*(f"pre {name}" for name in BYTE_LEVEL), *samples.QUIRKS, *(f"real {name}" for name in REAL)]


def prepare(name, folder):
    """The file, and the tokens that its texts should have."""
    family, _, member = name.partition(" ")
    if family == "real":
        path = samples.real(member)
        header = Keys(path.read_bytes())
        keys = {"tokens": header.texts("tokens"), "token_type": header.numbers("token_type", "i").tolist()}
    else:
        keys = samples.byte_level(member) if family == "pre" else samples.QUIRKS[name]()
        path = samples.write(folder / "model.gguf", **keys)
    return path, samples.unusual_tokens(keys)[:40]


def compiled(path, folder):
    tokmap.compile(path, folder / "model.tok")
    return loading.open_compiled(folder / "model.tok")


def our_answers(path, folder, texts):
    return answers_of(compiled(path, folder), texts)


def answers_of(model, texts):
    return samples.answers(
        texts, lambda *arguments: model.encode(*arguments).tolist(), pieces.Pieces(model).as_bytes
    )

"""Ergo's format, on Mistral's SentencePiece model with six of its control pieces renamed."""

import support
from chat import generate, oddities
from chat.recording import Suite
from chat.suites import agents, mistral

TOKENS = [f"<ctrl{number}>" for number in (0, 1, 2, 3, 4, 100)]


def ergo(folder):
    model = (support.data_folder() / "original" / "mistral_v3.model").read_bytes()
    for number, name in enumerate(TOKENS, 14):
        model = model.replace(mistral.control_piece(f"[control_{number}]"), mistral.control_piece(name))
    (folder / "tokenizer.model").write_bytes(model)
    generate.write_config(folder, "ErgoForCausalLM", "ergo")


def request(draw):
    typed = [*TOKENS, "<s>", "[REFERENCE_DOC_1]"]
    return generate.request(draw, typed, oddities.valid_chat(draw, typed, wrong=0.01))


SUITES = [Suite("ergo", ergo, request, 240), *agents.suites_for("ergo", ergo, 200, None, {})]

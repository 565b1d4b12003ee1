"""First uses of the dependencies, for `make test-lowest`, where transformers cannot be imported."""

import sentencepiece

import support
import tokmap
from serving import serve

TEXT = "Héllo,  wörld 123 你好"


def test_a_sentencepiece_model_compiles(data, tmp_path):
    source = data / "original" / "mistral_v1.model"
    tokmap.compile(source, tmp_path / "model.tok")
    ids = tokmap.Tokenizer.open(tmp_path / "model.tok").encode(TEXT, add_special_tokens=False)
    assert ids.tolist() == sentencepiece.SentencePieceProcessor(model_file=str(source)).encode(TEXT)


def test_a_hub_model_is_served_with_its_chat_template():
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": TEXT}]
    prompt = "".join(f"<|im_start|>{turn['role']}\n{turn['content']}<|im_end|>\n" for turn in messages)
    prompt += "<|im_start|>assistant\n"
    with serve(support.HUB_MODELS["smollm2"]) as server:
        reply = server.client.post("/tokenize", json={"messages": messages})
        assert reply.json()["tokens"] == support.reference("smollm2").encode(prompt).ids
        assert "tokmap_" in server.client.get("/metrics").text
        assert "/tokenize" in server.client.get("/openapi.json").json()["paths"]

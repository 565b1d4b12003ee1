"""Real clients, and the requests that routers send, as their sources spell them."""

import support
from chat.peers import MAX_LENGTH, client_module
from chat.samples import HELLO, REQUESTS, said, text
from serving import serve

CHAT = "/v1/chat/completions/render"
PROMPT = "The capital of 日本 is"


def chat_ids(reference, messages):
    return reference.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]


def test_lm_evals_remote_tokenizer(llama, reference):
    client = client_module("lm_eval.utils").RemoteTokenizer(f"{llama.url}/v1/completions")
    ids = client.encode(PROMPT)
    assert ids == reference.encode(PROMPT, add_special_tokens=False)
    assert client.batch_decode([ids, []]) == [PROMPT, ""]
    assert (client.bos_token_id, client.eos_token_id) == (reference.bos_token_id, reference.eos_token_id)
    assert "Hello<|eot_id|>" in client.apply_chat_template(HELLO, bos_token=client.bos_token)


def test_tei_client():
    texts = ["Deep learning", "Ça va?"]
    expected = support.reference("bert").encode_batch(texts)
    with serve(support.compiled("bert")) as server:
        results = client_module("tei_client").HttpClient(server.url).tokenize(texts)
    assert [result.get_ids() for result in results] == [encoding.ids for encoding in expected]
    assert [token.text for token in results[1].tokens] == ["[CLS]", "Ça", "va", "?", "[SEP]"]


def test_llm_d_warms_up(llama, reference):
    reply = llama.ask(CHAT, model="llama3", messages=[said("user", [text("warmup")])])
    assert reply["token_ids"] == chat_ids(reference, [said("user", "warmup")])
    assert reply["features"] is None
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo="}}
    response = llama.post(CHAT, json={"model": "llama3", "messages": [said("user", [text("warmup"), image])]})
    assert response.status_code == 400
    assert "image_url" in response.json()["error"]["message"]


def test_llm_d_forwards_the_users_whole_request(llama, engines, reference):
    sampling = {"stream": True, "stream_options": {"include_usage": True}, "temperature": 0.2, "user": "u"}
    request = {**REQUESTS["tool result"], **sampling, "max_tokens": 64}
    expected = engines["llama3"].post(CHAT, json={**request, "model": "llama3"}).json()["token_ids"]
    for model in ("llama3", "sql-lora"):
        response = llama.post(
            CHAT, json={**request, "model": model}, headers={"Authorization": "Bearer users-own"}
        )
        assert response.headers["content-type"] == "application/json"
        assert response.json()["token_ids"] == expected
    for prompt, ids in (PROMPT, [reference.encode(PROMPT)]), ([[1, 2], [3]], [[1, 2], [3]]):
        replies = llama.ask("/v1/completions/render", model="sql-lora", prompt=prompt, **sampling)
        assert [reply["token_ids"] for reply in replies] == ids


def test_kserve_names_the_model_by_its_path(files):
    with serve(f"/mnt/models/base={files['llama3']}") as server:
        assert server.get("/health").status_code == 200
        [card] = server.get("/v1/models").json()["data"]
        assert (card["id"], card["max_model_len"]) == ("/mnt/models/base", MAX_LENGTH)
        assert server.ask(CHAT, model="/mnt/models/base", messages=HELLO)["token_ids"]


def test_kthena_and_aibrix(llama, reference):
    common = {"model": "llama3", "return_token_strs": False}
    chat = {"add_special_tokens": False, "add_generation_prompt": True}
    for request, ids in [
        ({"prompt": PROMPT, "add_special_tokens": True}, reference.encode(PROMPT)),
        ({"messages": HELLO, **chat}, chat_ids(reference, HELLO)),
        # AIBrix passes content on as it came.
        ({"messages": [said("user", [text("Hello")])], **chat}, chat_ids(reference, HELLO)),
    ]:
        reply = llama.ask("/tokenize", **common, **request)
        assert (reply["tokens"], reply["count"], reply["max_model_len"]) == (ids, len(ids), MAX_LENGTH)
        assert llama.ask("/detokenize", model="llama3", tokens=ids)["prompt"] == reference.decode(ids)


def test_the_empty_prompts_of_aibrix_and_production_stack(llama, reference):
    assert llama.ask("/tokenize", model="llama3", prompt="")["tokens"] == reference.encode("")
    health_check = {"prompt": "", "add_special_tokens": False, "return_token_strs": True}
    reply = llama.ask("/tokenize", model="llama3", **health_check)
    assert (reply["tokens"], reply["token_strs"], reply["count"]) == ([], [], 0)


def test_inspect_ai(llama, reference):
    reply = llama.ask("/tokenize", model="llama3", prompt=PROMPT, add_special_tokens=False)
    assert reply["tokens"] == reference.encode(PROMPT, add_special_tokens=False)

"""The page at `/`, in headless Chromium."""

import json
import os
import re
import signal

import msgspec
import pytest
from selenium import webdriver
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

import support
from chat import samples
from serving import serve, wait_for
from ship.programs import find, free_port
from tokmap.server.api.native.schemas import ChatFields

MODELS = ["gpt2", "bert", "t5"]
FLAGS = [
    "--headless",
    "--window-size=1200,900",
    "--disable-gpu",
    "--disable-back-forward-cache",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
FAMILY = "👨‍👩‍👧"


class Page:
    def __init__(self, browser, url):
        self.browser = browser
        self.script = browser.execute_script
        browser.get_log("browser")
        browser.get(url)
        self.settle()

    def __getitem__(self, name):
        return self.browser.find_element("css selector", f"#{name}:not(textarea#ids), .{name}")

    def settle(self):
        wait_for(lambda: self.script("return document.querySelector('main').ariaBusy") == "false")

    def choose(self, mode):
        self.script("document.querySelector(`[name=mode][value=${arguments[0]}]`).click()", mode)
        self.settle()

    def press(self, *keys):
        webdriver.ActionChains(self.browser).send_keys(*keys).perform()

    def paste(self, text, model="gpt2", box="text"):
        Select(self["model"]).select_by_value(model)
        # The driver cannot type characters beyond U+FFFF.
        self.script(
            "arguments[0].value = arguments[1];"
            "arguments[0].dispatchEvent(new Event('input', {bubbles: true}))",
            self.browser.find_element("id", box),
            text,
        )
        self.settle()

    def texts(self, selector):
        return self.script(
            "return [...document.querySelectorAll(arguments[0])].map(each => each.textContent)", selector
        )

    def ids(self, result=0):
        return list(map(int, self.texts(".ids")[result].split()))

    def text_without_added_tokens(self):
        return self.script(
            "return [...arguments[0].childNodes].filter(each => !each.matches?.('.added'))"
            ".map(each => each.textContent).join('')",
            self["pieces"],
        )


def click(browser, selector):
    (element, *_) = wait_for(lambda: browser.find_elements("css selector", selector))
    browser.execute_script("arguments[0].click()", element)
    return element


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = find("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(find("chromedriver"))) as driver:
        yield driver


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    config = tmp_path_factory.mktemp("page") / "tokmap.toml"
    chats = {
        "smollm2": ("smollm2", samples.QWEN2),
        "thinker": ("smollm2", "Qwen-Qwen3-0.6B"),
        "llama3": ("llama3", "meta-llama-Llama-3.1-8B-Instruct"),
    }
    config.write_text(
        "".join(
            f"[models.{name}]\nsource = '{support.compiled(source)}'\n"
            f"chat_template = '{support.data_folder()}/templates/{template}.jinja'\n"
            for name, (source, template) in chats.items()
        )
    )
    models = *map(support.compiled, MODELS), f"<b>  bold={support.compiled('gpt2')}"
    with serve(*models, "--config", config) as running:
        yield running


@pytest.fixture
def page(browser, server):
    yield Page(browser, server.url)
    # Script errors and breaches of the Content-Security-Policy both land here.
    assert [entry for entry in browser.get_log("browser") if entry["source"] != "network"] == []


def test_typing_shows_coloured_tokens_their_ids_and_the_count(page):
    page["text"].clear()
    page["text"].send_keys("Hello, world")
    page.settle()
    assert page.texts(".pieces .piece") == ["Hello", ",", " world"]
    assert page.ids() == support.reference("gpt2").encode("Hello, world").ids
    assert page["count"].text == "3"
    pieces = page["pieces"].find_elements("class name", "piece")
    assert len({piece.value_of_css_property("background-color") for piece in pieces}) == 3
    webdriver.ActionChains(page.browser, duration=0).move_to_element(pieces[2]).perform()
    assert page.texts(".pointed, .detail")[:3] == [" world", '995 "Ġworld"', "995"]


@pytest.mark.parametrize("model", MODELS)
def test_every_character_is_shown_once_with_the_reference_ids(page, model):
    reference = support.reference(model)
    for text in "", " \n", f"🙂 a {FAMILY}🇯🇵 𠮷野家で 한국어 e\u0301 ﬁ㍿ مرحبا नमस्ते\n\n\tend [SEP]</s> ":
        page.paste(text, model)
        assert page.ids() == reference.encode(text).ids
        assert page.text_without_added_tokens() == text
        assert page["characters"].text == str(len(text))


def test_tokens_that_share_a_character_share_a_piece(page):
    characters = ["🙂", "a", "語", FAMILY, "b", "𠮷", "e\u0301", "!"]
    page.paste("".join(characters))
    assert page.texts(".pieces .piece") == characters
    reference = support.reference("gpt2")
    expected = [reference.encode(character).ids for character in characters]
    assert [list(map(int, ids.split())) for ids in page.texts(".ids .piece")] == expected
    assert page.texts(f"[data-badge='{len(expected[3])}']") == [FAMILY]


def test_added_tokens_are_set_apart_and_can_be_left_out(page):
    page.paste("Hi there", "bert")
    assert page.texts(".pieces .piece") == ["[CLS]", "Hi", "there", "[SEP]"]
    assert page.texts(".pieces .added") == ["[CLS]", "[SEP]"]
    page["special"].click()
    page.settle()
    assert page.texts(".pieces .piece") == ["Hi", "there"]


def test_markup_stays_text_and_nothing_comes_from_elsewhere(page, server):
    text = "<img src=x onerror=alert(1)><b>&amp;</b></textarea></script>"
    page.paste(text, "<b>  bold")
    assert page.texts(".pieces")[0] == text
    assert page.texts("img, .card b, select b") == []
    loaded = page.script("return performance.getEntriesByType('resource').map(each => each.name)")
    assert {url.startswith(f"{server.url}/") for url in loaded} == {True}
    assert server.get("/").headers["content-security-policy"].startswith("default-src 'none'")


def test_a_long_text_is_counted_whole_and_shown_in_part(page):
    page.paste(" word" * 30_000)
    assert page["count"].text == "30,000"
    assert len(page.ids()) == 10_000
    assert page["note"].text == "The first 10,000 tokens are shown. The button copies all."
    page.browser.set_permissions("clipboard-read", "granted")
    page["copy"].click()
    wait_for(lambda: page["copied"].text == "Copied")
    copied = page.script("return navigator.clipboard.readText()")
    assert json.loads(copied) == support.reference("gpt2").encode(" word" * 30_000).ids


def test_a_chat_shows_its_prompt_with_control_tokens_marked(page):
    import transformers

    page.paste("")
    page.choose("chat")
    assert "no chat template" in page.texts(".result .error")[0]
    messages = [{"role": "user", "content": "Hi <b>"}]
    tools = json.loads(page["tools"].get_property("value"))
    page.paste(json.dumps(tools), "smollm2", "tools")
    page.paste(json.dumps(messages), "smollm2", "messages")
    reference = transformers.AutoTokenizer.from_pretrained(support.HUB_MODELS["smollm2"])
    options = {
        "tools": tools,
        "add_generation_prompt": True,
        "chat_template": samples.template(samples.QWEN2),
    }
    assert page.ids() == reference.apply_chat_template(messages, **options)["input_ids"]
    assert page.texts(".pieces")[0] == reference.apply_chat_template(messages, tokenize=False, **options)
    assert "get_weather" in page.texts(".pieces")[0]
    assert page.texts(".pieces .control") == ["<|im_start|>", "<|im_end|>"] * 2 + ["<|im_start|>"]
    page.paste("[{", "smollm2", "messages")
    assert "not valid JSON" in page["error"].text


def test_a_whole_request_is_sent_as_typed(page, server):
    request = """{"model": "theirs", "temperature": 0.5,
        "messages": [{"role": "user", "content": "Hi \\"}, {"}],
        "tools": [{"type": "function",
            "function": {"name": "f", "parameters": {"b": 1.0, "10": [], "9": {}}}}],
        "chat_template_kwargs": {"enable_thinking": false}, "stop": ["}", ","]}"""
    page.choose("chat")
    page.paste(request, "thinker", "messages")
    rendered = server.ask("/v1/chat/completions/render", **json.loads(request) | {"model": "thinker"})
    assert page.ids() == rendered["token_ids"]
    assert '{"b": 1.0, "10": [], "9": {}}' in page.texts(".pieces")[0]
    assert page.texts(".pieces")[0].endswith("</think>\n\n")
    assert page["ignored"].text == "Not used here: model, temperature, stop"


def test_the_page_passes_on_every_field_of_a_chat(server):
    listed = re.search(r"PROMPT_FIELDS = \[(.*?)\]", server.get("/page/chat.js").text, re.DOTALL)[1]
    fields = {field.encode_name for field in msgspec.structs.fields(ChatFields)}
    assert set(re.findall(r"\w+", listed)) == fields - {"model"}


def test_the_sample_tool_goes_with_the_sample_messages(page):
    page.paste("", "smollm2")
    page.choose("chat")
    assert "get_weather" in page.texts(".pieces")[0]
    page.paste('[{"role": "user", "content": "Mine"}]', "smollm2", "messages")
    assert "Mine" in page.texts(".pieces")[0]
    assert "get_weather" not in page.texts(".pieces")[0]


def test_right_to_left_text_leaves_control_tokens_whole(page):
    page.choose("chat")
    page.paste('[{"role": "user", "content": "مرحبا بالعالم"}]', "llama3", "messages")
    corners = page.script(
        """return [...document.querySelectorAll('.pieces .control')].map(({firstChild: text}) =>
            [...text.data].map((_, at) => {
                const range = new Range();
                range.setStart(text, at), range.setEnd(text, at + 1);
                const {top, left} = range.getBoundingClientRect();
                return [top, left];
            }))"""
    )
    assert len(corners) > 8
    assert all(places == sorted(places) and places[0][0] == places[-1][0] for places in corners)


def test_the_view_follows_the_tab_after_a_visit_to_the_docs(page):
    page.choose("chat")
    page.browser.find_element("link text", "API").click()
    wait_for(lambda: page.browser.current_url.endswith("/docs"))
    page.browser.back()
    page.settle()
    assert page.script("return document.querySelector('[name=mode]:checked').value") == "chat"
    assert (page["messages"].is_displayed(), page["text"].is_displayed()) == (True, False)


def test_an_old_result_does_not_pass_for_the_answer(browser):
    with serve(support.compiled("gpt2"), "--workers=1") as server:
        page = Page(browser, server.url)
        assert page["copy"].is_enabled()
        server.process.send_signal(signal.SIGSTOP)
        try:
            page["text"].send_keys("!")
            assert not page["copy"].is_enabled()
            wait_for(lambda: page["error"].text == "The server has not answered yet…")
            assert float(page["result"].value_of_css_property("opacity")) < 0.5
        finally:
            server.process.send_signal(signal.SIGCONT)
        page.settle()
        assert (page["copy"].is_enabled(), page["error"].text) == (True, "")
        assert page["result"].value_of_css_property("opacity") == "1"


def test_the_key_prompt_leaves_the_keyboard_to_someone_who_is_typing(browser):
    arguments = support.compiled("gpt2"), f"--port={free_port()}"
    with serve(*arguments) as server:
        page = Page(browser, server.url)
    with serve(*arguments, "--api-key=s3cret"):
        page["text"].clear()
        page["text"].send_keys("Half a")
        wait_for(page["unlock"].is_displayed)
        page.press(" sentence")
        assert [page[name].get_property("value") for name in ("text", "key")] == ["Half a sentence", ""]


@pytest.mark.parametrize("path", ["/info", "/tokenizer_info"])
def test_docs_ask_which_model_to_describe(browser, server, path):
    browser.get(f"{server.url}/docs")
    for selector in f"[data-path='{path}']", ".try-out__btn", ".execute":
        click(browser, selector)
    assert click(browser, "[data-param-name=model] input").get_property("value") == "smollm2"
    assert click(browser, ".live-responses-table tbody .response-col_status").text == "200"


def test_ids_are_decoded(page):
    page.choose("ids")
    page.paste("[15496, 11,\n995]", box="ids")
    assert page.texts(".pieces")[0] == "Hello, world"
    page.paste("15496 x", box="ids")
    assert "“x” is not an id" in page["error"].text


def test_two_models_stand_side_by_side(page):
    Select(page["other"]).select_by_value("bert")
    page.paste("Hello there")
    assert [page.ids(0), page.ids(1)] == [
        support.reference(name).encode("Hello there").ids for name in MODELS[:2]
    ]
    assert page.texts(".ratio") == ["", "100% more"]
    left, right = (each.rect for each in page.browser.find_elements("class name", "result"))
    assert (left["y"], left["x"] < right["x"]) == (right["y"], True)


def test_an_unknown_token_is_marked(page):
    page.paste("a ☃", "bert")
    assert page.texts(".pieces .unknown") == ["☃"]


def test_the_keyboard_reaches_each_token(page):
    page.paste("Hello, world")
    page["text"].click()
    page.press(Keys.TAB)
    details = [page["detail"].text]
    for _ in range(2):
        page.press(Keys.ARROW_RIGHT)
        details.append(page["detail"].text)
    assert details == ['15496 "Hello"', '11 ","', '995 "Ġworld"']


def test_the_pieces_have_the_order_of_the_text_box(page):
    page.paste("مرحبا hello 123 كيف", "bert")
    pieces = page.browser.find_elements("css selector", ".pieces .piece:not(.added)")
    left = {piece.text: piece.rect["x"] for piece in pieces}
    assert pieces[-1].rect["x"] < left["hello"] < left["123"] < pieces[0].rect["x"]


def test_the_page_recovers_when_the_server_is_back(browser):
    arguments = support.compiled("gpt2"), f"--port={free_port()}"
    with serve(*arguments) as server:
        page = Page(browser, server.url)
    page.paste("Hello")
    assert page["error"].text == "The server is not answering. Trying again…"
    with serve(*arguments):
        wait_for(page.ids)
    assert (page.ids(), page["error"].text) == ([15496], "")


def test_docs_work_with_a_key_and_without_the_internet(browser):
    with serve(*map(support.compiled, MODELS[:2]), "--api-key=s3cret") as server:
        browser.get(f"{server.url}/docs")
        click(browser, "button.authorize")
        click(browser, ".modal-ux input").send_keys("s3cret")
        for selector in (
            ".modal-ux .authorize",
            ".btn-done",
            "[data-path='/encode']",
            ".try-out__btn",
            ".execute",
        ):
            click(browser, selector)
        shown = click(browser, ".live-responses-table .highlight-code pre").get_property("textContent")
    assert json.loads(shown)["ids"] == support.reference("gpt2").encode("Hello, world").ids


def test_every_example_in_the_schema_is_answered():
    with serve(support.compiled("gpt2"), support.compiled("smollm2")) as server:
        posts = {
            path: each["post"]
            for path, each in server.get("/openapi.json").json()["paths"].items()
            if "post" in each
        }
        assert len(posts) > 20
        for path, operation in posts.items():
            server.ask(path, **operation["requestBody"]["content"]["application/json"]["example"])


def test_the_key_is_asked_for_and_errors_replace_the_result(browser):
    with serve(support.compiled("gpt2"), "--api-key=s3cret", "--max-body-bytes=1000") as server:
        page = Page(browser, server.url)
        assert browser.switch_to.active_element == page["key"]
        for key, error in ("wrong", "The server refused that key."), ("s3cret", ""):
            page["key"].clear()
            page["key"].send_keys(f"{key}\n")
            page.settle()
            assert page["error"].text == error
        assert page.ids() and not page["unlock"].is_displayed()
        assert "s3cret" not in browser.current_url
        page.paste("x" * 1000)
        assert "--max-body-bytes" in page.texts(".result .error")[0]
        assert page.ids() == []

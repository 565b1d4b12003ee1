"""The page at `/`, in headless Chromium."""

import os

import pytest
from selenium import webdriver
from selenium.webdriver.support.select import Select

import support
from serving import serve, wait_for
from ship.programs import find

MODELS = ["gpt2", "bert", "t5"]
FLAGS = [
    "--headless",
    "--disable-gpu",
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
        return self.browser.find_element("id", name)

    def settle(self):
        wait_for(lambda: self.script("return document.querySelector('main').ariaBusy") == "false")

    def paste(self, text, model="gpt2"):
        Select(self["model"]).select_by_value(model)
        # The driver cannot type characters beyond U+FFFF.
        self.script(
            "arguments[0].value = arguments[1]; arguments[0].dispatchEvent(new Event('input'))",
            self["text"],
            text,
        )
        self.settle()

    def texts(self, selector):
        return self.script(
            "return [...document.querySelectorAll(arguments[0])].map(each => each.textContent)", selector
        )

    def ids(self):
        return list(map(int, self.texts("#ids")[0].split()))

    def text_without_added_tokens(self):
        return self.script(
            "return [...arguments[0].childNodes].filter(each => !each.matches?.('.added'))"
            ".map(each => each.textContent).join('')",
            self["pieces"],
        )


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
def server():
    with serve(*map(support.compiled, MODELS), f"<b>  bold={support.compiled('gpt2')}") as running:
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
    assert page.texts("#pieces .piece") == ["Hello", ",", " world"]
    assert page.ids() == support.reference("gpt2").encode("Hello, world").ids
    assert page["count"].text == "3"
    pieces = page["pieces"].find_elements("class name", "piece")
    assert len({piece.value_of_css_property("background-color") for piece in pieces}) == 3
    webdriver.ActionChains(page.browser, duration=0).move_to_element(pieces[2]).perform()
    assert page.texts(".pointed, #detail") == [" world", "995", '995 "Ġworld"']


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
    assert page.texts("#pieces .piece") == characters
    reference = support.reference("gpt2")
    expected = [reference.encode(character).ids for character in characters]
    assert [list(map(int, ids.split())) for ids in page.texts("#ids .piece")] == expected
    assert page.texts(f"[data-tokens='{len(expected[3])}']") == [FAMILY]


def test_added_tokens_are_set_apart_and_can_be_left_out(page):
    page.paste("Hi there", "bert")
    assert page.texts("#pieces .piece") == ["[CLS]", "Hi", "there", "[SEP]"]
    assert page.texts("#pieces .added") == ["[CLS]", "[SEP]"]
    page["special"].click()
    page.settle()
    assert page.texts("#pieces .piece") == ["Hi", "there"]


def test_markup_stays_text_and_nothing_comes_from_elsewhere(page, server):
    text = "<img src=x onerror=alert(1)><b>&amp;</b></textarea></script>"
    page.paste(text, "<b>  bold")
    assert page.texts("#pieces") == [text]
    assert page.texts("img, .card b, select b") == []
    loaded = page.script("return performance.getEntriesByType('resource').map(each => each.name)")
    assert set(loaded) == {f"{server.url}/models", f"{server.url}/encode"}
    assert server.get("/").headers["content-security-policy"].startswith("default-src 'none'")


def test_a_long_text_is_counted_whole_and_shown_in_part(page):
    page.paste(" word" * 30_000)
    assert page["count"].text == "30,000"
    assert len(page.ids()) == 10_000
    assert page["note"].text == "Only the first 10,000 tokens are shown."


def test_the_key_is_asked_for_and_errors_replace_the_result(browser):
    with serve(support.compiled("gpt2"), "--api-key=s3cret", "--max-body-bytes=1000") as server:
        page = Page(browser, server.url)
        for key, error in ("wrong", "The server refused that key."), ("s3cret", ""):
            page["key"].clear()
            page["key"].send_keys(f"{key}\n")
            page.settle()
            assert page["error"].text == error
        assert page.ids() and not page["unlock"].is_displayed()
        assert "s3cret" not in browser.current_url
        page.paste("x" * 1000)
        assert "--max-body-bytes" in page["error"].text
        assert page.ids() == []

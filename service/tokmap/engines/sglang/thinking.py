"""How SGLang's --reasoning-parser and a request's effort set a template's variables."""

from typing import NamedTuple

from tokmap.engines.sglang.chats import Completion
from tokmap.errors import InputError


class Parser(NamedTuple):
    # What turns thinking on if the template does not tell, in the terms of `Traits.thinking`.
    switch: str
    # What goes around earlier reasoning for a template that has no place for it.
    start: str = "<think>"
    end: str = "</think>"


PARSERS = {
    **dict.fromkeys(["deepseek-v3", "deepseek-v4", "deepseek-v41", "kimi_k2"], Parser("thinking")),
    **dict.fromkeys(
        "dots glm45 granite_thinking_parser interns1 iquest_q1 ling3 mimo minimax nanbeige nemotron_3 "  # noqa: SIM905
        "poolside_v1 qwen3 qwen3-thinking xing4_0".split(),
        Parser("enable_thinking"),
    ),
    **dict.fromkeys(
        [
            "deepseek-r1",
            "flint",
            "gigachat35",
            "hunyuan",
            "minimax-append-think",
            "step3",
            "step3p5",
            "step5",
        ],
        Parser("always"),
    ),
    "apertus2509": Parser("always", "<|inner_prefix|>", "<|inner_suffix|>"),
    "cohere_command4": Parser("always", "<|START_THINKING|>", "<|END_THINKING|>"),
    "gemma4": Parser("enable_thinking", "<|channel>thought\n", "<channel|>"),
    "gigachat4": Parser("reasoning"),
    "gpt-oss": Parser("always", "<|channel|>analysis<|message|>", "<|end|>"),
    "k2_horizon": Parser("always", "<ifm|think>", "</ifm|think>"),
    "kimi": Parser("always", "◁think▷", "◁/think▷"),
    "minimax-m3": Parser("always", "<mm:think>", "</mm:think>"),
    "mistral": Parser("mistral", "[THINK]", "[/THINK]"),
}
_HUNYUAN_EFFORTS: dict[str | None, str] = {
    **dict.fromkeys(["none", "no_think"], "no_think"),
    **dict.fromkeys(["minimal", "low"], "low"),
    **dict.fromkeys([None, "medium", "high", "xhigh", "max"], "high"),
}


def turn(completion: Completion, on: bool, parser: str | None, templates_switch: str | None) -> None:
    """For the `thinking` of a Messages request."""
    if parser is None:
        if on:
            raise InputError("SGLang takes `thinking` only with a --reasoning-parser", "thinking")
        return
    switch = "always" if parser == "flint" else templates_switch or PARSERS[parser].switch
    if parser == "hunyuan":
        completion.effort = ("high" if switch == "hunyuan" else "medium") if on else "no_think"
    elif parser == "iquest_q1":
        completion.kwargs = {"thinking": on, "enable_thinking": on}
    elif switch == "mistral":
        completion.effort = "medium" if on else "none"
    elif switch not in ("always", "hunyuan"):
        completion.kwargs = {switch: on}
    elif on == (switch == "hunyuan"):
        raise InputError(f"SGLang cannot turn this model's thinking {'on' if on else 'off'}", "thinking")


def settle_hunyuan(completion: Completion) -> None:
    """Its template knows three efforts, and is always given one."""
    effort, kwargs = completion.effort, completion.kwargs
    if effort is None and kwargs.get("enable_thinking") is False:
        effort = "none"
    if not isinstance(effort, str | None) or effort not in _HUNYUAN_EFFORTS:
        raise InputError("Hunyuan's reasoning effort is a name from none to max", "reasoning_effort")
    completion.effort = _HUNYUAN_EFFORTS[effort]
    kwargs.pop("reasoning_effort", None)

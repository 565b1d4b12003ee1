"""What vLLM asks of a model's chat format before it converts a request. Each is found out once."""

import functools
from collections.abc import Callable
from typing import TypeVar, get_args
from weakref import WeakKeyDictionary

from tokmap.chat.protocols.anthropic_schema import Effort
from tokmap.chat.renderer import Chat, ReasoningEffort, Renderer
from tokmap.chat.renderers.jinja import selection
from tokmap.errors import TokmapError

T = TypeVar("T")


def _once(probe: Callable[[Renderer], T]) -> Callable[[Renderer], T]:
    found: WeakKeyDictionary[Renderer, T] = WeakKeyDictionary()

    @functools.wraps(probe)
    def remembered(renderer: Renderer) -> T:
        if renderer not in found:
            found[renderer] = probe(renderer)
        return found[renderer]

    return remembered


def _template(renderer: Renderer, *, has_tools: bool) -> str:
    return selection.configured(renderer.model.info, renderer.options, has_tools=has_tools)


@_once
def keeps_inline_system(renderer: Renderer) -> bool:
    """Whether a system message may follow a user's. For gpt-oss, vLLM tries its unused template."""
    if renderer.name not in ("jinja", "harmony"):
        return renderer.name == "deepseek_v41"
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    # A bare environment, as vLLM's is here: a template also fails by needing bos_token or strftime_now.
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    messages = [{"role": role, "content": "t"} for role in ("system", "user", "system", "user")]
    try:
        for source in {_template(renderer, has_tools=has_tools) for has_tools in (False, True)}:
            environment.from_string(source).render(messages=messages, add_generation_prompt=False)
    except MemoryError:
        raise
    except Exception:
        return False
    return True


@_once
def effort_without_thinking(renderer: Renderer) -> ReasoningEffort:
    """The effort "none", unless the format refuses it or takes it for one of the others."""

    def prompt(effort: ReasoningEffort) -> str | None:
        try:
            spans = renderer.render(
                Chat(messages=[{"role": "user", "content": "Hi"}], reasoning_effort=effort)
            )
        except TokmapError:
            return None
        return "".join(span if isinstance(span, str) else repr(span) for span in spans)

    without = prompt("none")
    return "low" if without is None or without in map(prompt, get_args(Effort)) else "none"


@_once
def follows_references(renderer: Renderer) -> bool:
    """Whether the template prints a tool's definition for a tool_reference part."""
    if renderer.name != "jinja" or "tool_reference" not in (source := _template(renderer, has_tools=True)):
        return False
    if renderer.options.content_format != "auto":
        return renderer.options.content_format == "openai"
    from tokmap.chat.renderers.jinja import template

    return template.configured(source).wants_parts

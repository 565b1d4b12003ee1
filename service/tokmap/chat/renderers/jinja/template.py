"""A compiled chat template."""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any

import jinja2
from jinja2.defaults import DEFAULT_NAMESPACE

from tokmap.chat.messages import Message
from tokmap.chat.renderer import Budget, OverBudget
from tokmap.chat.renderers.jinja.compiled.meter import Meter
from tokmap.chat.renderers.jinja.compiled.statements import compile_tree
from tokmap.chat.renderers.jinja.content_format import wants_parts
from tokmap.chat.renderers.jinja.limits import MAX_PROMPT_CHARACTERS, MAX_TEMPLATE_CHARACTERS
from tokmap.chat.renderers.jinja.sandbox import ENVIRONMENT
from tokmap.errors import InputError

_GLOBALS = frozenset(DEFAULT_NAMESPACE)
# When the caller sets no budget. Past this, Jinja takes over.
_AMPLE = Budget(math.inf, MAX_PROMPT_CHARACTERS)
# The word that transformers uses, since a template may treat another differently.
_CUT_HERE = "CONTINUE_FINAL_MESSAGE_TAG"


class Template:
    """With a budget, rendering gives the prompt or raises OverBudget. Only Jinja itself reports failures."""

    def __init__(self, source: str) -> None:
        if len(source) > MAX_TEMPLATE_CHARACTERS:
            raise InputError(
                f"the chat template is longer than {MAX_TEMPLATE_CHARACTERS:,} characters", "chat_template"
            )
        self._source = source
        with _compiling():
            tree = ENVIRONMENT.parse(source)
            self.wants_parts = wants_parts(tree)
        self._compiled = compile_tree(tree)
        if self._compiled is None:
            _ = self._plain  # Says now whether the template is valid.
        self.meterable = self._compiled is not None
        self.knows_developer = '"developer"' in source or "'developer'" in source
        self._reads_content = "content" in source

    @functools.cached_property
    def _plain(self) -> jinja2.Template:
        with _compiling():
            return ENVIRONMENT.from_string(self._source)

    def render(
        self, messages: list[Message], variables: dict[str, Any], budget: Budget | None = None
    ) -> list[str]:
        if not _GLOBALS.isdisjoint(variables):
            variables = _without_globals(variables)
        if self._compiled is not None:
            try:
                return self._compiled(messages, variables, Meter(budget or _AMPLE))
            except Exception:
                pass
        if budget is not None:
            raise OverBudget
        return _run(self._plain, messages, variables)

    def render_open_ended(
        self, messages: list[Message], variables: dict[str, Any], budget: Budget | None = None
    ) -> list[str]:
        """The prompt up to the end of the last message's text, which is changed to mark the spot."""
        # The last message may be the caller's own.
        messages = [*messages[:-1], dict(messages[-1])]
        holder, key = messages[-1], "content"
        if not isinstance(holder[key], str):
            holder, key = next((part for part in reversed(holder[key]) if "text" in part), {}), "text"
        if key not in holder or not self._reads_content:
            raise InputError("the final message has no text to continue", "continue_final_message")
        text = holder[key]
        holder[key] = f"{text}{_CUT_HERE} "

        prompt = "".join(self.render(messages, variables, budget))
        before, mark, after = prompt.rpartition(_CUT_HERE)
        if not mark or text.strip() not in prompt:
            raise InputError(
                "the final message cannot be continued: the chat template drops or changes its text",
                "continue_final_message",
            )
        # A template that trimmed the space after the mark would have trimmed the text's own.
        return [before if after.startswith(" ") else before.rstrip()]


@contextlib.contextmanager
def _compiling() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        line = f" (line {error.lineno})" if isinstance(error, jinja2.TemplateSyntaxError) else ""
        raise InputError(f"the chat template is not valid{line}: {_reason(error)}", "chat_template") from None


def _without_globals(variables: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in variables.items() if name not in _GLOBALS}


def _run(template: jinja2.Template, messages: list[Message], variables: dict[str, Any]) -> list[str]:
    pieces = []
    length = 0
    try:
        for piece in template.root_render_func(template.new_context({**variables, "messages": messages})):
            length += str.__len__(piece)
            if length > MAX_PROMPT_CHARACTERS:
                raise OverflowError(f"the prompt is longer than {MAX_PROMPT_CHARACTERS:,} characters")
            pieces.append(piece)
    except Exception as error:
        # Besides raise_exception(), a template fails with whatever Python raises on unexpected data.
        raise InputError(f"the chat template failed: {_reason(error)}", "messages") from None
    return pieces


def _reason(error: Exception) -> str:
    return "it needs too much memory" if isinstance(error, MemoryError) else str(error)


# Apart, so that templates sent in requests never push out the models' own.
configured = functools.lru_cache(maxsize=256)(Template)
from_request = functools.lru_cache(maxsize=4)(Template)

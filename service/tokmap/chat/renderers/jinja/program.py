"""Runs a template's syntax tree: as compiled Python where that is possible, and otherwise in Jinja."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import jinja2
from jinja2 import nodes

from tokmap.chat.renderer import Budget, Message, OverBudget, OverLimit
from tokmap.chat.renderers.jinja.compiled.calls import Refused
from tokmap.chat.renderers.jinja.compiled.meter import Meter
from tokmap.chat.renderers.jinja.compiled.statements import compile_tree
from tokmap.chat.renderers.jinja.limits import MAX_PROMPT_CHARACTERS
from tokmap.chat.renderers.jinja.sandbox import ENVIRONMENT
from tokmap.errors import InputError
from tokmap.lazy import cached_property

# When the caller sets no budget. Past this, Jinja takes over.
AMPLE = Budget(math.inf, MAX_PROMPT_CHARACTERS)
_FAILED = "the chat template failed"


class _TemplateFailure(InputError):
    reason = "template"


class _TooLong(_TemplateFailure, OverLimit):
    pass


class Program:
    def __init__(self, tree: nodes.Template, parse_again: Callable[[], nodes.Template]) -> None:
        """Jinja changes a tree as it compiles it, and so gets one of its own."""
        self._parse = parse_again
        self._compiled = compile_tree(tree)
        if self._compiled is None:
            _ = self._in_jinja  # Says now whether the template is valid.

    @cached_property
    def _in_jinja(self) -> jinja2.Template:
        with compiling():
            return ENVIRONMENT.from_string(self._parse())

    def run(self, messages: list[Message], variables: dict[str, Any], budget: Budget | None) -> list[str]:
        """With a budget, any failure but the template's own raise_exception() is OverBudget."""
        if self._compiled is not None:
            try:
                return self._compiled(messages, variables, Meter(budget or AMPLE))
            except Refused as refusal:
                raise _refusal(_FAILED, refusal, "messages") from None
            except Exception:
                pass  # Jinja decides.
        if budget is not None:
            raise OverBudget
        return run_in_jinja(self._in_jinja, messages, variables)


def run_in_jinja(template: jinja2.Template, messages: list[Message], variables: dict[str, Any]) -> list[str]:
    pieces = []
    length = 0
    try:
        for piece in template.root_render_func(template.new_context({**variables, "messages": messages})):
            length += str.__len__(piece)
            if length > MAX_PROMPT_CHARACTERS:
                break
            pieces.append(piece)
        else:
            return pieces
    except Exception as error:
        # Besides raise_exception(), a template fails with whatever Python raises on unexpected data.
        raise _refusal(_FAILED, error, "messages") from None
    raise _TooLong(f"{_FAILED}: the prompt is longer than {MAX_PROMPT_CHARACTERS:,} characters", "messages")


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        line = f" (line {error.lineno})" if isinstance(error, jinja2.TemplateSyntaxError) else ""
        raise _refusal(f"the chat template is not valid{line}", error, "chat_template") from None


def _refusal(message: str, cause: Exception, param: str) -> Exception:
    # Whoever capped the memory knows what to do about it.
    return cause if isinstance(cause, MemoryError) else _TemplateFailure(f"{message}: {cause}", param)

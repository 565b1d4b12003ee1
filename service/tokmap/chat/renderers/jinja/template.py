"""A compiled chat template."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jinja2
from jinja2.defaults import DEFAULT_NAMESPACE

from tokmap.chat.renderer import Budget, Message, OverBudget, Prompt
from tokmap.chat.renderers.jinja.compiled.calls import Refused
from tokmap.chat.renderers.jinja.compiled.meter import Meter
from tokmap.chat.renderers.jinja.compiled.statements import compile_tree
from tokmap.chat.renderers.jinja.limits import MAX_PROMPT_CHARACTERS, MAX_TEMPLATE_CHARACTERS
from tokmap.chat.renderers.jinja.sandbox import ENVIRONMENT
from tokmap.errors import InputError
from tokmap.lazy import cached_property

_GLOBALS = frozenset(DEFAULT_NAMESPACE)
# When the caller sets no budget. Past this, Jinja takes over.
_AMPLE = Budget(math.inf, MAX_PROMPT_CHARACTERS)
# The word that transformers uses, since a template may treat another differently.
_CUT_HERE = "CONTINUE_FINAL_MESSAGE_TAG"
_FAILED = "the chat template failed"


class _TemplateFailure(InputError):
    reason = "template"


class Template:
    """With a budget, rendering raises OverBudget for any failure but the template's own raise_exception()."""

    def __init__(self, source: str) -> None:
        if len(source) > MAX_TEMPLATE_CHARACTERS:
            raise InputError(
                f"the chat template is longer than {MAX_TEMPLATE_CHARACTERS:,} characters", "chat_template"
            )
        self.source = source
        with _compiling():
            self.tree = tree = ENVIRONMENT.parse(source)
        self._compiled = compile_tree(tree)
        if self._compiled is None:
            _ = self._plain  # Says now whether the template is valid.
        self.meterable = self._compiled is not None
        self._reads_content = "content" in source

    @cached_property
    def _plain(self) -> jinja2.Template:
        with _compiling():
            return ENVIRONMENT.from_string(self.source)

    def render(
        self, messages: list[Message], variables: dict[str, Any], budget: Budget | None = None
    ) -> list[str]:
        if not _GLOBALS.isdisjoint(variables):
            variables = _without_globals(variables)
        if self._compiled is not None:
            try:
                return self._compiled(messages, variables, Meter(budget or _AMPLE))
            except Refused as refusal:
                raise _refusal(_FAILED, refusal, "messages") from None
            except Exception:
                pass  # Jinja decides.
        if budget is not None:
            raise OverBudget
        return _run(self._plain, messages, variables)

    def render_open_ended(
        self, messages: list[Message], variables: dict[str, Any], budget: Budget | None = None
    ) -> list[str]:
        """The prompt up to the end of the last message's text."""
        return [self._open_ended(messages, lambda marked: "".join(self.render(marked, variables, budget)))]

    def render_untrusted(
        self,
        messages: list[Message],
        variables: dict[str, Any],
        sent: Iterable[str],
        open_ended: bool,
        picture: str | None = None,
    ) -> Prompt:
        """The messages and the variables named in `sent` are the request's, and their text stays Typed.

        `picture` replaces inputs.PICTURE in the messages.
        """
        from tokmap.chat.renderers.jinja.untrusted import inputs, traced

        typed = _without_globals(variables | {name: inputs.typed_value(variables[name]) for name in sent})

        def render(messages: list[Message]) -> str:
            try:
                return traced.concatenate(
                    _run(self._tracing, inputs.typed_messages(messages, picture), typed)
                )
            except InputError:
                # If the chat is at fault, this says so without naming the tracing types.
                self.render(messages, variables)
                raise

        return traced.spans(self._open_ended(messages, render) if open_ended else render(messages))

    @cached_property
    def _tracing(self) -> jinja2.Template:
        from tokmap.chat.renderers.jinja.untrusted.environment import compile_tracing

        return compile_tracing(self.source)

    def _open_ended(self, messages: list[Message], render: Callable[[list[Message]], str]) -> str:
        """Marks the end of the last message's text, in a copy, and cuts the prompt there."""
        holder, key = dict(messages[-1]), "content"
        messages = [*messages[:-1], holder]
        if not isinstance(holder[key], str):
            parts = holder[key] = [dict(part) for part in holder[key]]
            holder, key = next((part for part in reversed(parts) if "text" in part), {}), "text"
        if key not in holder or not self._reads_content:
            raise InputError("the final message has no text to continue", "continue_final_message")
        text = holder[key]
        holder[key] = f"{text}{_CUT_HERE} "

        prompt = render(messages)
        before, mark, after = prompt.rpartition(_CUT_HERE)
        if not mark or text.strip() not in prompt:
            raise InputError(
                "the final message cannot be continued: the chat template drops or changes its text",
                "continue_final_message",
            )
        # A template that trimmed the space after the mark would have trimmed the text's own.
        return prompt[: len(before if after.startswith(" ") else before.rstrip())]


@contextlib.contextmanager
def _compiling() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        line = f" (line {error.lineno})" if isinstance(error, jinja2.TemplateSyntaxError) else ""
        raise _refusal(f"the chat template is not valid{line}", error, "chat_template") from None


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
        raise _refusal(_FAILED, error, "messages") from None
    return pieces


def _refusal(message: str, cause: Exception, param: str) -> Exception:
    # Whoever capped the memory knows what to do about it.
    return cause if isinstance(cause, MemoryError) else _TemplateFailure(f"{message}: {cause}", param)


# Apart, so that templates sent in requests never push out the models' own.
configured = functools.lru_cache(maxsize=256)(Template)
from_request = functools.lru_cache(maxsize=4)(Template)

"""A compiled chat template."""

import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import jinja2
from jinja2.defaults import DEFAULT_NAMESPACE
from jinja2.sandbox import ImmutableSandboxedEnvironment

from tokmap.chat.renderer import Budget, Message, Prompt, Report
from tokmap.chat.renderers.jinja.limits import MAX_TEMPLATE_CHARACTERS
from tokmap.chat.renderers.jinja.program import Program, compiling, run_in_jinja
from tokmap.chat.renderers.jinja.sandbox import ENVIRONMENT
from tokmap.errors import InputError
from tokmap.lazy import cached_property

if TYPE_CHECKING:
    from tokmap.chat.renderers.jinja.tracing.turns import Tracer

_GLOBALS = frozenset(DEFAULT_NAMESPACE)
# The word that transformers uses, since a template may treat another differently.
_CUT_HERE = "CONTINUE_FINAL_MESSAGE_TAG"


class Template:
    """With a budget, rendering raises OverBudget for any failure but the template's own raise_exception()."""

    def __init__(self, source: str) -> None:
        if len(source) > MAX_TEMPLATE_CHARACTERS:
            raise InputError(
                f"the chat template is longer than {MAX_TEMPLATE_CHARACTERS:,} characters", "chat_template"
            )
        self.source = source
        with compiling():
            self.tree = ENVIRONMENT.parse(source)
        self._program = Program(self.tree, functools.partial(ENVIRONMENT.parse, source))
        self._reads_content = "content" in source

    def render(
        self, messages: list[Message], variables: dict[str, Any], budget: Budget | None = None
    ) -> list[str]:
        if not _GLOBALS.isdisjoint(variables):
            variables = _without_globals(variables)
        return self._program.run(messages, variables, budget)

    def render_traced(
        self, messages: list[Message], variables: dict[str, Any], open_ended: bool, report: Report
    ) -> list[str]:
        """As the others, and leaves the trace of the template's whole text in `report`."""
        if not _GLOBALS.isdisjoint(variables):
            variables = _without_globals(variables)
        if open_ended:
            return [
                self._open_ended(
                    messages, lambda marked: self.render_traced(marked, variables, False, report)[0]
                )
            ]
        report.trace = trace = self._tracer.trace(messages, variables)
        return [trace.text]

    @cached_property
    def _tracer(self) -> "Tracer":
        from tokmap.chat.renderers.jinja.tracing.turns import Tracer

        return Tracer(self.source, self._program)

    def render_bare(self, messages: list[Message]) -> str | None:
        """As engines try a template out: without transformers' tokens and functions. None if it fails."""
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        try:
            return environment.from_string(self.source).render(messages=messages, add_generation_prompt=False)
        except MemoryError:
            raise
        except Exception:
            return None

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
        from tokmap.chat.renderers.jinja.untrusted import inputs, strings

        typed = _without_globals(variables | {name: inputs.typed_value(variables[name]) for name in sent})

        def render(messages: list[Message]) -> str:
            try:
                return strings.concatenate(
                    run_in_jinja(self._untrusted, inputs.typed_messages(messages, picture), typed)
                )
            except InputError:
                # If the chat is at fault, this says so without naming the types that carry masks.
                self.render(messages, variables)
                raise

        return strings.spans(self._open_ended(messages, render) if open_ended else render(messages))

    @cached_property
    def _untrusted(self) -> jinja2.Template:
        from tokmap.chat.renderers.jinja.untrusted.environment import compile_untrusted

        return compile_untrusted(self.source)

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


def _without_globals(variables: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in variables.items() if name not in _GLOBALS}


# Apart, so that templates sent in requests never push out the models' own.
configured = functools.lru_cache(maxsize=256)(Template)
from_request = functools.lru_cache(maxsize=4)(Template)

"""What vLLM finds out by trying a model's format, before it converts a Messages request.

Each answer is found once in a process, and never at a cost beyond the request's budget.
"""

from typing import get_args

from tokmap.chat.renderer import Budget, OverBudget
from tokmap.engines.requests.chat import Chat, ReasoningEffort
from tokmap.engines.requests.messages import Effort
from tokmap.engines.vllm.readers.reader import Reader
from tokmap.engines.vllm.templates import selection
from tokmap.errors import TokmapError

_EFFORTS = get_args(Effort)


class Probes:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._keeps_inline_system = reader.keeps_inline_system
        given = reader.options.anthropic_disabled_thinking_effort
        self._effort_without_thinking: ReasoningEffort | None = None if given == "auto" else given

    def keeps_inline_system(self, budget: Budget | None) -> bool:
        """Whether a system message may follow a user's."""
        if self._keeps_inline_system is None:
            # This one runs in Jinja2 itself, which only a worker's deadline and memory cap can stop.
            if budget:
                raise OverBudget
            self._keeps_inline_system = self._renders_inline_system()
        return self._keeps_inline_system

    def effort_without_thinking(self, budget: Budget | None) -> ReasoningEffort:
        """The effort "none", unless the format refuses it or takes it for one of the others."""
        if self._effort_without_thinking is None:
            share = budget and Budget(budget.seconds / (1 + len(_EFFORTS)), budget.bytes)
            without = self._prompt("none", share)
            is_own = without is not None and all(without != self._prompt(each, share) for each in _EFFORTS)
            self._effort_without_thinking = "none" if is_own else "low"
        return self._effort_without_thinking

    def _prompt(self, effort: ReasoningEffort, budget: Budget | None) -> str | None:
        chat = Chat(messages=[{"role": "user", "content": "Hi"}], reasoning_effort=effort)
        try:
            spans = self._reader.renderer.render(self._reader.read("chat", chat, False, budget), budget)
        except TokmapError:
            return None
        return "".join(span if isinstance(span, str) else repr(span) for span in spans)

    def _renders_inline_system(self) -> bool:
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        # A bare environment, as vLLM's is here: a template also fails by needing bos_token or strftime_now.
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        info, options = self._reader.model.info, self._reader.options
        messages = [{"role": role, "content": "t"} for role in ("system", "user", "system", "user")]
        try:
            for source in {selection.configured(info, options, has_tools=has) for has in (False, True)}:
                environment.from_string(source).render(messages=messages, add_generation_prompt=False)
        except MemoryError:
            raise
        except Exception:
            return False
        return True

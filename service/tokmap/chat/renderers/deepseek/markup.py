"""What DeepSeek's formats share: their control tokens, and DSML, the markup of their tool calls."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from tokmap.chat.renderer import Prompt, Span, Verbatim

BOS = "<｜begin▁of▁sentence｜>"
EOS = "<｜end▁of▁sentence｜>"
USER = "<｜User｜>"
ASSISTANT = "<｜Assistant｜>"
THINK = "<think>"
END_THINK = "</think>"
BEFORE_FORMAT = "\n\n## Response Format:\n\nYou MUST strictly adhere to the following schema to reply:\n"
# An assistant's turn keeps these, with which the model points at parts of a picture.
_GROUNDING = re.compile("(<｜/?(?:ref|box|point|polygon)｜>)")

# Makes a span of text that came with the request.
Quote = Callable[[str], Span]

as_json = json.JSONEncoder(ensure_ascii=False).encode


class Dsml(NamedTuple):
    """A version's names for the three elements."""

    block: str
    call: str = "invoke"
    parameter: str = "parameter"

    def calls(
        self, calls: list[dict[str, Any]], quote: Quote, spell: Callable[[Any], str] = as_json
    ) -> Prompt:
        """Each call's arguments are already parsed."""
        spans: Prompt = [f"\n\n<｜DSML｜{self.block}>"]
        for call in calls:
            function = call["function"]
            spans += f'\n<｜DSML｜{self.call} name="', quote(function["name"]), '">'
            for name, value in function["arguments"].items():
                is_string = isinstance(value, str)
                spans += (
                    f'\n<｜DSML｜{self.parameter} name="',
                    quote(name),
                    '" string="true">' if is_string else '" string="false">',
                    quote(value if is_string else spell(value)),
                    f"</｜DSML｜{self.parameter}>",
                )
            if not function["arguments"]:
                spans.append("\n")
            spans.append(f"\n</｜DSML｜{self.call}>")
        spans.append(f"\n</｜DSML｜{self.block}>")
        return spans

    def example(self, placeholder: str) -> str:
        """The two calls that the instructions show."""
        block, call, parameter = (f"｜DSML｜{name}" for name in self)
        return (
            f'<{block}>\n<{call} name="{placeholder}">\n'
            f'<{parameter} name="$PARAMETER_NAME" string="true|false">$PARAMETER_VALUE</{parameter}>\n'
            f'...\n</{call}>\n<{call} name="{placeholder}2">\n...\n</{call}>\n</{block}>'
        )


def schemas(tools: list[dict[str, Any]]) -> str:
    return "\n".join([as_json(tool["function"]) for tool in tools])


def grounded(text: str | None, grounds: bool) -> Prompt:
    """A text in which no token is read but, with `grounds`, those that point at a picture."""
    if not text:
        return []
    pieces = _GROUNDING.split(text) if grounds else [text]
    return [piece if at % 2 else Verbatim(piece) for at, piece in enumerate(pieces)]

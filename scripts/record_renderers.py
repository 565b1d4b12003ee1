"""Records the next turns that the `renderers` package makes, for tests/chat/tracing/test_next_turn.py.

pip install renderers==0.1.12; PYTHONPATH=tests python scripts/record_renderers.py
"""

import json
import re
import tempfile
from pathlib import Path

import renderers
import transformers
from pydantic import TypeAdapter

from chat.tracing import bridges


def next_turn(renderer, messages, new_messages):
    """The ids that it appends to what the model sampled, or None where it would render the chat again."""
    prompt = renderer.render_ids(messages[:-1], tools=bridges.TOOLS, add_generation_prompt=True)
    whole = renderer.render(messages + new_messages, tools=bridges.TOOLS, add_generation_prompt=True)
    tokens = zip(whole.token_ids, whole.message_indices, whole.sampled_mask, strict=True)
    sampled = [id for id, index, is_sampled in tokens if index == len(messages) - 1 and is_sampled]
    # An engine stops at the token that ends the turn.
    stops = [at for at, id in enumerate(sampled) if id in renderer.get_stop_token_ids()]
    sampled = sampled[: stops[-1] + 1] if stops else sampled
    bridged = renderer.bridge_to_next_turn(prompt, sampled, new_messages, tools=bridges.TOOLS)
    known = prompt + sampled
    return bridged.token_ids[len(known) :] if bridged and bridged.token_ids[: len(known)] == known else None


def main():
    sources = "".join(path.read_text() for path in Path(renderers.__file__).parent.glob("*.py"))
    with tempfile.TemporaryDirectory() as folder:
        # It looks up tokens that its templates do not have, such as those of pictures.
        bridges.tokenizer(Path(folder), re.findall(r"<\|?[\w｜/▁\"]+\|?>", sources))
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    record = {}
    for name, (_, arguments) in bridges.FORMATS.items():
        fields = {"name": name, "thinking_retention": "all", **arguments}
        renderer = renderers.create_renderer(
            tokenizer, TypeAdapter(renderers.RendererConfig).validate_python(fields)
        )
        record[name] = {}
        for case, (messages, new_messages) in bridges.CASES.items():
            try:
                ids = next_turn(renderer, messages, new_messages)
            except ValueError as error:
                print(f"{name} refuses {case}: {error}")
                continue
            if ids is not None:
                record[name][case] = tokenizer.decode(ids)
    bridges.RECORD.write_text(json.dumps(record, ensure_ascii=False, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()

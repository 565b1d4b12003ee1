"""What an engine finds out by trying a template never holds up the process that accepts connections."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import support
from serving import serve

# Only a probe's messages make it spin.
TEMPLATE = (
    "{% if messages[0].content in ('Hi', 't') or messages | length > 3 %}"
    "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
    "{% endif %}{% for message in messages %}{{ message.content }}{% endfor %}"
)
ASKED = {"role": "user", "content": "Question"}


@pytest.mark.parametrize(
    "fields",
    [
        {"messages": [ASKED], "thinking": {"type": "disabled"}},
        {"messages": [ASKED, {"role": "system", "content": "Later"}, ASKED]},
    ],
    ids=["thinking disabled", "a later system message"],
)
def test_a_probe_that_never_ends_is_stopped_in_a_worker(fields):
    flags = "--chat-template", TEMPLATE, "--deadline", 1
    with serve(support.compiled("smollm2"), *flags) as server, ThreadPoolExecutor() as caller:
        reply = caller.submit(server.post, "/v1/messages/count_tokens", json={"model": "smollm2", **fields})
        assert reply.result(30).status_code == 504
        assert server.metric("tokmap_worker_restarts_total", reason="deadline") == 1

"""Runs schemathesis on the OpenAPI document of a server of its own.

python -m loadtests.openapi_fuzz SCHEMATHESIS [ITS OPTIONS...]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from loadtests.bench import servers

TEMPLATE = (
    "{% for message in messages %}{{ message.role }}: {{ message.content }}\n{% endfor %}{{ tools | tojson }}"
)
# A body that fits the schema can still be refused: an id may be outside the vocabulary, for one.
UNCHECKED = "--exclude-checks=positive_data_acceptance"
# These take what vLLM takes, such as 0 for false, which the schema does not allow.
LAX_PATHS = "^/(tokenize|detokenize|v1/(chat|completions|messages|responses).*)$"
RUNS = [
    [f"--exclude-path-regex={LAX_PATHS}", UNCHECKED],
    [f"--include-path-regex={LAX_PATHS}", f"{UNCHECKED},negative_data_rejection"],
]
OPTIONS = ["--checks=all", "--max-examples=300", "--seed=1"]


def main(schemathesis: str, *options: str) -> int:
    with servers.compiled("google-bert/bert-base-uncased") as model, tempfile.TemporaryDirectory() as scratch:
        # With the alias, made-up model names reach the operations.
        command = servers.tokmap_serve(model, "--workers=1", "--alias=*", "--chat-template", TEMPLATE)
        with servers.running(command) as server:
            document = f"http://127.0.0.1:{server.port}/openapi.json"
            fuzz = [Path(schemathesis).absolute(), "run", document, *OPTIONS, *options]
            return max(subprocess.call([*fuzz, *run], cwd=scratch) for run in RUNS)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

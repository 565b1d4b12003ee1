"""Runs the four Locust scenarios together, and checks every answer against transformers.

    python -m loadtests.load [--model MODEL] [--url URL] [Locust's own flags]

Exits with 1 if a request fails or gets a wrong answer.
"""

import argparse
import contextlib

from loadtests import workloads
from loadtests.bench import servers


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    workloads.add_options(parser)
    parser.add_argument("--url", help="a server of that model; by default one is started")
    options, locust_flags = parser.parse_known_args()

    made = workloads.Workloads(options.model, options.text)
    cases = {
        "Prompts": made.prompts(64),
        "Chats": made.chats(16_384),
        "Batches": made.batches(256),
        "Decodes": made.decodes(512),
    }
    with contextlib.ExitStack() as stack:
        if not options.url:
            model = stack.enter_context(servers.compiled(options.model))
            server = stack.enter_context(servers.running(servers.tokmap_serve(model)))
            options.url = f"http://127.0.0.1:{server.port}"
        defaults = ["--users=16", "--spawn-rate=16", "--run-time=20s", "--only-summary"]
        workloads.run_locust(options.url, cases, *defaults, *locust_flags)


if __name__ == "__main__":
    main()

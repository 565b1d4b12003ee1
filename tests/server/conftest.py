import pytest

import support
from serving import SPINNING_TEMPLATE, serve


@pytest.fixture(scope="session")
def gpt2():
    return support.compiled("gpt2")


@pytest.fixture(scope="session")
def ids_of():
    reference = support.reference("gpt2")
    return lambda text: reference.encode(text).ids


@pytest.fixture(scope="session")
def server(gpt2):
    """Several models on two workers, for tests that leave the server as they found it."""
    models = [gpt2, support.compiled("bert"), f"text2text={support.compiled('t5')}"]
    with serve(
        *models, "--workers", 2, "--alias", "lora=gpt2", "--chat-template", SPINNING_TEMPLATE
    ) as running:
        yield running

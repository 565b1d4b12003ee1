import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import pytest

import support
from serving import text
from tokmap import Tokenizer


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_tokenizer_travels_to_other_processes_as_its_path(method):
    tokenizer = Tokenizer.open(support.compiled("gpt2"))
    assert len(pickle.dumps(tokenizer)) < 1000
    texts = [text(300, seed) for seed in range(8)]
    with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
        results = [ids.tolist() for ids in pool.map(tokenizer.encode, texts)]
    assert results == [encoding.ids for encoding in support.reference("gpt2").encode_batch(texts)]

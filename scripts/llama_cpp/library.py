"""llama.cpp's own tokenizer, through the library that `llama-tokenize` and `llama-server` call."""

import ctypes
from ctypes import c_bool, c_char_p, c_int32, c_void_p
from pathlib import Path


class _ModelOptions(ctypes.Structure):
    """llama_model_params of build 9222."""

    _fields_ = (("before", c_void_p * 8), ("vocab_only", c_bool), ("after", c_bool * 7))


_QUIET = ctypes.CFUNCTYPE(None, c_int32, c_char_p, c_void_p)(lambda *_: None)


class Vocabulary:
    def __init__(self, library: Path, path: Path) -> None:
        self._llama = llama = ctypes.CDLL(str(library))
        llama.llama_log_set(_QUIET, None)
        llama.llama_model_default_params.restype = _ModelOptions
        llama.llama_model_load_from_file.restype = llama.llama_model_get_vocab.restype = c_void_p
        options = llama.llama_model_default_params()
        options.vocab_only = True
        if not (model := llama.llama_model_load_from_file(bytes(path), options)):
            raise ValueError(f"llama.cpp cannot load {path}")
        self._vocabulary = c_void_p(llama.llama_model_get_vocab(c_void_p(model)))

    def encode(self, text: str, add_special: bool, parse_special: bool) -> list[int]:
        data = text.encode()
        ids = (c_int32 * (12 * len(data) + 8))()
        count = self._llama.llama_tokenize(
            self._vocabulary, data, len(data), ids, len(ids), add_special, parse_special
        )
        return ids[:count]

    def pieces(self, ids: list[int]) -> bytes:
        piece, write = ctypes.create_string_buffer(4096), self._llama.llama_token_to_piece
        return b"".join(piece[: write(self._vocabulary, id, piece, len(piece), 0, True)] for id in ids)

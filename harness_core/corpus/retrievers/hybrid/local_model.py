"""The default embedding model: all-MiniLM-L6-v2 with 8-bit weights, on this machine's processor."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from shutil import copyfile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness_core.cache import cached
from harness_core.errors import BadInput

_FILES = ("tokenizer.json", "onnx/model_quantized.onnx")
# The length that the model was trained on.
_MOST_TOKENS = 128


def embed_locally(repository: str, revision: str, texts: Sequence[str]) -> NDArray[np.float32]:
    """Embeds one text at a time. The model scales its values by the batch, which would change vectors."""
    tokenizer, session = _loaded(repository, revision)
    vectors = []
    for text in texts:
        ids = np.array([tokenizer.encode(text).ids])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vectors.append(session.run(None, inputs)[0][0].mean(axis=0))
    return np.array(vectors, np.float32)


def model_folder(repository: str, revision: str) -> Path:
    def fill(folder: Path) -> None:
        from huggingface_hub import hf_hub_download

        try:
            for name in _FILES:
                copyfile(hf_hub_download(repository, name, revision=revision), folder / Path(name).name)
        except Exception as error:  # The hub's client raises its own errors and its HTTP library's.
            raise BadInput(
                f"{repository} could not be downloaded: {error}\n"
                "Check the connection, or name an embedding endpoint with retriever.base_url."
            ) from None

    return cached(f"models/{repository.rpartition('/')[2]}-{revision[:12]}", fill)


@cache
def _loaded(repository: str, revision: str) -> tuple[Any, Any]:
    # Left alone, ONNX Runtime reports its use to Microsoft. It reads this when it is imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime
    from tokenizers import Tokenizer

    tokenizer_file, model_file = (
        str(model_folder(repository, revision) / Path(name).name) for name in _FILES
    )
    tokenizer = Tokenizer.from_file(tokenizer_file)
    tokenizer.no_padding()
    tokenizer.enable_truncation(_MOST_TOKENS)
    # Our own threads each take a text, which wastes less than sharing one text among them.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return tokenizer, onnxruntime.InferenceSession(model_file, options, providers=["CPUExecutionProvider"])

"""Adds each document's sentence embedding. The class derives from nothing, and declares no flags.

pip install huggingface_hub onnxruntime 'tokenizers>=1'
headrace run ededup,examples/embed_text.py:Embed --input corpus --output vectors
"""

import os

import numpy as np
import onnxruntime
import pyarrow as pa
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer, Truncation

TEXTS_AT_ONCE = 32
LONGEST_TEXT = 256  # in tokens; the rest is not read


class Embed:
    """Adds the column embedding: the mean of the tokens' vectors, scaled to length 1."""

    def __init__(self, config):
        """Each worker loads the model once. It is a name on the Hugging Face Hub, or a folder."""
        model = config.get("model", "Xenova/all-MiniLM-L6-v2")
        fetch = os.path.join if os.path.isdir(model) else hf_hub_download
        self.column = config.get("doc_column", "contents")
        tokenizer = Tokenizer.from_file(fetch(model, "tokenizer.json"))
        tokenizer.padding, tokenizer.truncation = Padding(), Truncation(max_length=LONGEST_TEXT)
        self.tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", "1"))
        self.session = onnxruntime.InferenceSession(fetch(model, "onnx/model.onnx"), options)

    def embed(self, texts):
        encoded = self.tokenizer.encode_batch([text or "" for text in texts])
        ids = np.array([each.ids for each in encoded])
        mask = np.array([each.attention_mask for each in encoded])
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        sums = self.session.run(None, inputs)[0].sum(axis=1, where=mask[:, :, None] > 0)
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    def transform(self, table, file_name=None):
        texts = table[self.column].to_pylist()
        starts = range(0, len(texts), TEXTS_AT_ONCE)
        vectors = np.concatenate([self.embed(texts[at : at + TEXTS_AT_ONCE]) for at in starts])
        rows = [None if text is None else row for text, row in zip(texts, vectors, strict=True)]
        return [table.append_column("embedding", pa.array(rows, pa.list_(pa.float32())))], {}

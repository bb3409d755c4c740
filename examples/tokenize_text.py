"""Adds each document's tokens, from a tokenizer of the Hugging Face Hub or in a local file.

pip install 'tokenizers>=1'
python examples/tokenize_text.py --input corpus --output tokens \\
    --tokenize_tokenizer openai-community/gpt2
"""

import os
import sys

import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer

import headrace as hr
from headrace.transform import AbstractTableTransform, TransformConfiguration


class Tokenize(AbstractTableTransform):
    """Adds the columns tokens and token_count, which are null where the text is."""

    def __init__(self, config):
        super().__init__(config)
        name = config["tokenizer"]
        load = Tokenizer.from_file if os.path.isfile(name) else Tokenizer.from_pretrained
        self.tokenizer = load(name).compile()

    def transform(self, table, file_name=None):
        texts = table[self.config["doc_column"]].to_pylist()
        present = [text for text in texts if text is not None]
        encoded = iter(self.tokenizer.encode_batch(present, padding=None, truncation=None))
        ids = [None if text is None else next(encoded).ids for text in texts]
        tokens = pa.array(ids, pa.large_list(pa.uint32()))
        counts = pc.list_value_length(tokens)
        table = table.append_column("tokens", tokens).append_column("token_count", counts)
        return [table], {"num_tokens": pc.sum(counts, min_count=0)}


class TokenizeConfiguration(TransformConfiguration):
    def __init__(self):
        super().__init__("tokenize", Tokenize)

    def add_input_params(self, parser):
        parser.add_argument("--tokenize_tokenizer", required=True, help="a model, or its file")
        parser.add_argument("--tokenize_doc_column", default="contents", help="the texts")


if __name__ == "__main__":
    sys.exit(hr.TransformLauncher(TokenizeConfiguration()).launch())

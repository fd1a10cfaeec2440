"""Sentence embeddings by all-MiniLM-L6-v2 (Reimers and Gurevych), downloaded on first use."""

import numpy as np

MODEL = "Xenova/all-MiniLM-L6-v2"


def embedded(texts):
    """A vector of 384 numbers and length 1 for each text."""
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession, disable_telemetry_events
    from tokenizers import Tokenizer

    disable_telemetry_events()
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    model = InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    order, x = np.argsort([len(text) for text in texts]), np.empty((len(texts), 384), np.float32)
    for rows in np.array_split(order, len(texts) // 64 + 1):  # of like length, so little is padding
        batch = [tokenizer.encode(texts[row]).ids for row in rows]
        ids = np.zeros((len(batch), max(map(len, batch))), np.int64)
        for row, tokens in zip(ids, batch):
            row[: len(tokens)] = tokens
        ids = ids[:, ids.any(axis=0)]  # 0 is the padding token
        mask = np.sign(ids)
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        x[rows] = np.einsum("ijk,ij->ik", model.run(None, feed)[0], mask.astype(np.float32))
    return x / np.linalg.norm(x, axis=1, keepdims=True)

"""Sentence embeddings, whose spectrum is flat: all-MiniLM-L6-v2 on Python's own docstrings."""

import re
import sysconfig
from pathlib import Path

import numpy as np

MODEL = "Xenova/all-MiniLM-L6-v2"
KEPT = Path(__file__).parent.parent / "build" / "embeddings.npy"  # they take a minute to make


def sentences(count):
    found = {}
    for file in sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py")):
        if "site-packages" not in file.parts:
            text = file.read_text(errors="replace")
            found |= dict.fromkeys(re.findall(r'(?m)(?:^\s*|"""|# )([A-Z][a-z ,]{25,70})', text))
    return list(found)[:count]


def sentence_embeddings(count):
    if not KEPT.exists():
        KEPT.parent.mkdir(exist_ok=True)
        np.save(KEPT, np.random.default_rng(0).permutation(embedded(sentences(count))))
    return np.load(KEPT)


def embedded(texts):
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession, disable_telemetry_events
    from tokenizers import Tokenizer

    disable_telemetry_events()
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    model, parts = InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx")), []
    for start in range(0, len(texts), 128):
        batch = [tokenizer.encode(text).ids for text in texts[start : start + 128]]
        ids = np.zeros((len(batch), max(map(len, batch))), np.int64)
        for row, tokens in zip(ids, batch):
            row[: len(tokens)] = tokens
        ids = ids[:, ids.any(axis=0)]  # 0 is the padding token
        mask = np.sign(ids)
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        parts.append(np.einsum("ijk,ij->ik", model.run(None, feed)[0], mask.astype(np.float32)))
    x = np.vstack(parts)
    return x / np.linalg.norm(x, axis=1, keepdims=True)

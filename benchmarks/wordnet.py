"""Sentence embeddings of WordNet's glosses, whose spectrum is flat."""

from pathlib import Path

import numpy as np

from examples.sentences import embedded

KEPT = Path(__file__).parent.parent / "build" / "embeddings"  # they take minutes to make
WORDNET = Path("/usr/share/wordnet")  # Debian's wordnet-base


def glosses():
    """All 117,659, shuffled."""
    parts = [(WORDNET / f"data.{part}").read_text() for part in ("adj", "adv", "noun", "verb")]
    found = [line.partition(" | ")[2].strip() for line in "".join(parts).splitlines()]
    return np.random.default_rng(0).permutation(np.array([*filter(None, found)], object)).tolist()


def sentence_embeddings():
    """By the model's name: MiniLM's, and those of any other model that were saved beside them."""
    if not (file := KEPT / "MiniLM.npy").exists():
        KEPT.mkdir(parents=True, exist_ok=True)
        np.save(file, embedded(glosses()))
    return {file.stem: np.load(file) for file in sorted(KEPT.glob("*.npy"))}

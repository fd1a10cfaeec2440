"""Generated heartbeats, so that the examples and the docs need no download."""

import numpy as np
import pyarrow as pa

# The P, Q, R, S and T waves of each kind of beat: their places, widths and heights.
WAVES = {
    "normal": [
        (0.20, 0.36, 0.40, 0.44, 0.68),
        (0.03, 0.012, 0.014, 0.012, 0.05),
        (0.2, -0.2, 1.2, -0.3, 0.35),
    ],
    "early": [
        (0.10, 0.24, 0.28, 0.32, 0.55),
        (0.03, 0.012, 0.014, 0.012, 0.05),
        (0.1, -0.2, 1.1, -0.3, 0.3),
    ],
    "ventricular": [
        (0.20, 0.30, 0.40, 0.50, 0.70),
        (0.03, 0.03, 0.04, 0.04, 0.06),
        (0.0, -0.1, 1.0, -0.6, -0.4),
    ],
}


def beats(rows=5_000, length=140, seed=0):
    """A table of `id, label, series`."""
    rng = np.random.default_rng(seed)
    kind = rng.choice(len(WAVES), rows, p=[0.7, 0.2, 0.1])
    place, width, height = np.array(list(WAVES.values()))[kind].transpose(1, 0, 2)[..., None]
    place = place + rng.normal(0, 0.012, (rows, 1, 1)) + rng.normal(0, 0.003, place.shape)
    height = height * rng.normal(1, 0.12, height.shape)
    time = np.linspace(0, 1, length)
    x = (height * np.exp(-0.5 * ((time - place) / width) ** 2)).sum(axis=1)
    x += rng.normal(0, 0.05, (rows, 1)) * time + rng.normal(0, 0.005, x.shape)
    series = pa.FixedSizeListArray.from_arrays(x.astype(np.float32).ravel(), length)
    return pa.table({"id": np.arange(rows), "label": np.array(list(WAVES))[kind], "series": series})


def create(con, rows=5_000):
    """Make the table `ecg`."""
    con.from_arrow(beats(rows)).select("id, label, series::FLOAT[] AS series").create("ecg")

"""The methods that draw a map, on arrays."""

import naive
import numpy as np
import pytest
from helpers import walks
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from sklearn.datasets import make_swiss_roll
from sklearn.manifold import Isomap, smacof

from drop_sql.embed import maps

pytestmark = pytest.mark.filterwarnings("error")
every_method = pytest.mark.parametrize("method", maps.METHODS[1:])


def draw(x, method):
    return maps.draw(x, np.arange(len(x)), method, None).xy


def explained(xy, target):
    """How well the best direction of the map orders `target`."""
    design = np.column_stack([xy, np.ones(len(xy))])
    return spearmanr(design @ np.linalg.lstsq(design, target)[0], target).statistic


def test_mds_on_landmarks_is_nearly_as_good_as_on_all_rows():
    x = walks(900, 12).astype(float)
    true = np.linalg.norm(x[:, None] - x, axis=2)
    whole, _ = smacof(true, init=draw(x, "pca"), n_init=1, eps=1e-6)
    assert (
        naive.stress(x, draw(x, "mds"))
        < 1.03 * naive.stress(x, whole)
        < naive.stress(x, draw(x, "pca"))
    )


def test_isomap_of_few_rows_is_scikit_learns():
    x = walks(200, 8).astype(float)
    theirs = Isomap(n_neighbors=10).fit_transform(x)
    np.testing.assert_allclose(pdist(draw(x, "isomap")), pdist(theirs), atol=1e-6)


@pytest.mark.parametrize("method", ["isomap", "lle"])
def test_a_rolled_sheet_is_unrolled(method):
    x, along = make_swiss_roll(2_000, random_state=0)
    x[:, 1] /= 3
    assert explained(draw(x, method), along) > 0.95 > 0.6 > explained(draw(x, "pca"), along)


def test_ica_separates_mixed_sources():
    rng = np.random.default_rng(0)
    sources = rng.uniform(-1, 1, (2_000, 2))
    xy = draw(sources @ rng.normal(size=(2, 6)), "ica")
    assert (abs(np.corrcoef(sources.T, xy.T)[:2, 2:]).max(axis=1) > 0.99).all()


def test_the_curve_gives_length_along_an_arc_and_the_offset_from_it():
    rng = np.random.default_rng(0)
    angle, offset = rng.uniform(0, np.pi, 3_000), rng.normal(0, 0.4, 3_000)
    xy = draw((10 + offset[:, None]) * np.column_stack([np.cos(angle), np.sin(angle)]), "curve")
    assert abs(np.polyfit(angle, xy[:, 0], 1)[0]) == pytest.approx(10, rel=0.03)
    assert abs(np.corrcoef(offset, xy[:, 1])[0, 1]) > 0.95


@every_method
def test_far_groups_stay_apart_and_none_collapses(method):
    x = np.random.default_rng(0).normal(size=(3, 60, 5)) + 50 * np.eye(5)[:3, None]
    groups = draw(x.reshape(-1, 5), method).reshape(3, 60, 2)
    sizes = np.linalg.norm(groups.std(axis=1), axis=1)
    assert pdist(groups.mean(axis=1)).min() > 5 * sizes.max() and sizes.min() > 0.1


@every_method
@pytest.mark.parametrize("power", [-500, 500])
def test_scale_changes_only_the_units(method, power):
    x = walks(80, 6).astype(float)
    assert (draw(np.ldexp(x, power), method) == np.ldexp(draw(x, method), power)).all()

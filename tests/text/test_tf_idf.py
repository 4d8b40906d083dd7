import jax
import numpy as np
import pytest

from qlda_jax.text.tf_idf import idf


@pytest.mark.parametrize("function", [idf, jax.jit(idf, static_argnames="smooth")])
def test_idf_by_hand(function):
    texts_with = np.array([0, 1, 3, 7])
    assert np.exp(function(texts_with, 7)) == pytest.approx([8, 8, 8 / 3, 8 / 7])
    assert np.exp(function(texts_with, 7, smooth=True)) == pytest.approx([8, 4, 2, 1])

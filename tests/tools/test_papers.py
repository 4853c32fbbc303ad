from math import log

import numpy as np
import pytest

from streamconf.events import Lattice
from streamconf.measures.lattice import link_posteriors
from streamconf.measures.wordgraph import WordGraph, finish
from tools import papers
from tools.benchmark import lattices


def test_a_list_drawn_from_a_lattice_has_each_text_once_with_its_best_score():
    lattice = Lattice([0, 0, 0, 1, 1], [1, 1, 1, 2, 2], ["a", "a", "b", "", "c"], [-1, -2, -4, -1, -2.5])
    drawn = papers.draw_nbest(lattice, finish(WordGraph.build(lattice, 1.0)))
    assert [(each.text, each.score) for each in drawn] == [("a", -2), ("a c", -3.5), ("b", -5), ("b c", -6.5)]


def test_no_word_chooses_its_own_threshold():
    # Each fold alone could be tagged perfectly, but the first has its own scale.
    marks, folds = np.tile([False, True], papers.FOLDS), np.repeat(range(papers.FOLDS), 2)
    confidences = np.where(folds == 0, 10, 0) + marks
    assert papers.cross_validated(confidences[None], marks, folds)[1] == 1 / len(marks)


@pytest.mark.parametrize("logaddexp", [np.logaddexp, lattices.python_logaddexp])
def test_the_benchmark_compares_like_with_like(logaddexp):
    lattice = Lattice([0, 0], [1, 1], ["a", "b"], [log(3), 0], times=[0, 1], start=0, end=1)
    twice = lattices.chained(lattice, 2)
    expected = pytest.approx([0.75, 0.25, 0.75, 0.25, 1])
    assert lattices.plain_posteriors(twice, logaddexp) == expected
    assert link_posteriors(twice) == expected

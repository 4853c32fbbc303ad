import random
import re
import shutil
import subprocess
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamconf.evaluation.alignment import mark_words
from streamconf.evaluation.sclite import ctm_lines, stm_lines
from streamconf.evaluation.words import WordFigures, best_threshold, word_figures
from streamconf.events import Hypothesis, Label, Result, Word, WordConfidence
from streamconf.formats.log import read_log
from streamconf.measures.nbest import word_posteriors

marked_words = st.lists(st.tuples(st.integers(-3, 6).map(lambda n: n / 4), st.booleans()), min_size=1, max_size=30)


def said(text, reference="", call="c", **fields):
    return Result(call=call, nbest=[Hypothesis(text)], label=Label(reference), **fields)


def sure(text, confidence=0.5):
    return [WordConfidence(word, confidence) for word in text.split()]


@pytest.fixture
def sclite(tmp_path):
    """Scores results and their word confidences with NIST's program, and returns the report that was asked for."""
    command = ["sclite"] if shutil.which("sclite") else ["sctk", "sclite"]
    if not shutil.which(command[0]):
        pytest.skip("sclite is absent; Debian has it in the package sctk")

    def run(turns, report):
        stm, ctm = tmp_path / "reference.stm", tmp_path / "answer.ctm"
        stm.write_text("".join(f"{line}\n" for result, _ in turns for line in stm_lines(result)), "utf-8")
        ctm.write_text("".join(f"{line}\n" for turn in turns for line in ctm_lines(*turn)), "utf-8")
        options = ["-r", stm, "stm", "-h", ctm, "ctm", "-f", "0", "-e", "utf-8", "-o", report, "stdout"]
        done = subprocess.run([*command, *options], capture_output=True, encoding="utf-8", check=True)
        assert len(done.stderr.splitlines()) <= sum(not words for _, words in turns)  # it notes each empty answer
        return done.stdout

    return run


def random_turns(count):
    rng = random.Random(0)
    for number in range(count):
        answer, reference = (" ".join(rng.choices("abcd", k=rng.randrange(9 if number % 10 else 50))) for _ in range(2))
        words = [WordConfidence(word, rng.choice([0.0, 1.0, 1e-5, *[rng.random()] * 20])) for word in answer.split()]
        yield said(answer, reference, call=f"call {rng.randrange(99)};é", turn=number), words


def marks_of(turns):
    return [mark for r, words in turns for mark in mark_words([w.word for w in words], r.label.text.split())]


def assert_same_nce(sclite, turns):
    summary = re.search(r"Sum/Avg.*\| *(\S+) *\|$", sclite(turns, "sum"), re.MULTILINE)
    figures = word_figures([word.confidence for _, words in turns for word in words], marks_of(turns), 0.5)
    assert figures.nce == pytest.approx(float(summary[1]), abs=6e-4)  # it prints three decimals


def test_every_word_is_marked_as_sclite_marks_it(sclite):
    turns = list(random_turns(2000))
    theirs = re.findall(r'(?:^|:)([CSI]),(?:"\w")?,"\w"', sclite(turns, "sgml"), re.MULTILINE)
    assert [kind == "C" for kind in theirs] == marks_of(turns)


def test_nce_is_sclites(sclite):
    assert_same_nce(sclite, list(random_turns(300)))


@pytest.mark.parametrize(("corpus", "scale"), [("digits-si", 0.02), ("dstc2", 1.0)])
def test_nce_is_sclites_on_real_output(sclite, shared, corpus, scale):
    results = [e for e in read_log(shared / "data" / corpus / "dev.jsonl.gz") if isinstance(e, Result)]
    turns = [(r, list(map(WordConfidence, r.text.split(), word_posteriors(r, scale) or []))) for r in results]
    assert_same_nce(sclite, turns)


@pytest.mark.parametrize(
    ("answer", "reference", "marks"),
    [
        ("a b c", "a b c", "+++"),
        ("a x c", "a b c", "+-+"),
        ("a x b", "a b", "+-+"),
        ("a c", "a b c", "++"),
        ("a b", "b c", "-+"),
        ("a", "", "-"),
        ("", "a", ""),
    ],
)
def test_marks(answer, reference, marks):
    assert mark_words(answer.split(), reference.split()) == [mark == "+" for mark in marks]


@given(marked_words)
def test_no_threshold_tags_better_than_the_best(words):
    confidences, marks = zip(*words, strict=True)
    least = min(sum((c >= threshold) != mark for c, mark in words) for threshold in [*confidences, 99])
    assert word_figures(confidences, marks, best_threshold(confidences, marks)).cer == least / len(words)


def test_the_threshold_lies_midway():
    assert best_threshold([0.1, 0.2, 0.8], [False, False, True]) == 0.5


@given(marked_words)
def test_the_figure_of_merit_is_the_chance_that_a_right_word_outranks_a_wrong_one(words):
    pairs = [(a > b) + (a == b) / 2 for (a, right), (b, other) in product(words, words) if right and not other]
    merit = word_figures(*zip(*words, strict=True), 0).figure_of_merit
    assert merit == (pytest.approx(sum(pairs) / len(pairs)) if pairs else None)


def test_degenerate_figures():
    assert best_threshold([], []) == 0
    assert word_figures([], [], 0.5) == WordFigures(0, 0.5, None, None, None, None)
    assert word_figures([0.2, 0.9], [True, True], 0.5) == WordFigures(2, 0.5, 0.0, 0.5, None, None)
    assert word_figures([-2.0, 0.9], [False, True], 0.5) == WordFigures(2, 0.5, 0.5, 0.0, 1.0, None)
    assert word_figures([0.75] * 4, [True, True, True, False], 0.5).nce == pytest.approx(0)


def test_ctm_keeps_the_times_of_words_that_folding_splits():
    result = said("Gate twenty-one", turn=3, words=[Word("Gate", 0.5, 1.0), Word("twenty-one", 1.0, 2.0)])
    assert list(ctm_lines(result, sure("gate twenty one"))) == [
        "c_0003 1 0.500 0.500 gate 0.500000000",
        "c_0003 1 1.000 0.500 twenty 0.500000000",
        "c_0003 1 1.500 0.500 one 0.500000000",
    ]


@pytest.mark.parametrize("words", [None, [Word("a"), Word("b")], [Word("x", 0, 1)], [Word("a", 2, 3), Word("b", 0, 1)]])
def test_words_without_usable_times_share_the_duration(words):
    lines = ctm_lines(said("a b", duration=4, words=words), sure("a b"))
    assert [line.split()[2:4] for line in lines] == [["0.000", "2.000"], ["2.000", "2.000"]]


def test_each_call_and_turn_has_its_own_plain_name():
    calls = ["a b", "a_b", "a_x20_b", "a\nb", ";;a", "a", "a_0001"]
    names = {next(ctm_lines(said("x", call=call), sure("x"), turn)).split(" ")[0] for call in calls for turn in (0, 1)}
    assert len(names) == 2 * len(calls)
    assert all(re.fullmatch(r"[\w-]+", name, re.ASCII) for name in names)


def test_ratios_are_not_passed_off_as_probabilities():
    assert list(ctm_lines(said("a"), sure("a", -2.5))) == ["c_0000 1 0.000 0.300 a"]


def test_a_sensitive_turn_is_in_neither_file():
    result = said("one two", "one two", sensitive=True)
    assert [*ctm_lines(result, sure("one two")), *stm_lines(result)] == []

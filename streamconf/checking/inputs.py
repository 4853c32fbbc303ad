"""What each score needs of a result, and the recognizers' settings that supply it."""

from collections.abc import Iterable

NEEDS = {
    "recognizer": "`confidence`",
    "variance": "raw `score`s in an `nbest` of two or more, the answer's the highest",
    "llr": "each word's `score` and frames, with its `filler` or `cohort`",
    "filler": "a `filler` score beside each word's `score` or the answer's, and frames or times",
    "cohort": "each word's `score`, `cohort` and frames",
    "posterior": "a `score` for each entry of an `nbest` of two or more",
    "lattice": "a `lattice`",
    "acoustic": "each word's `score` or the answer's, and frames or times",
    "word confidence": "each word's `confidence`",
}

_SPHINX_DECODER = "give read_payload the Decoder, not the command line's JSON"
_VOSK_WORDS = "SetWords(True), and no SetMaxAlternatives, which drops the words' scores"
_VOSK_LIST = "SetMaxAlternatives(10), at the price of the words' confidences"
_SETTINGS = {
    "amazon": {"recognizer": "keep the results' items, as only those are scored"},
    "azure": {"recognizer": "format=detailed", "word confidence": "format=detailed, with word-level timestamps"},
    "google": {
        "recognizer": "a model that scores its results; Google disowns the value from Chirp and the latest models",
        "word confidence": "enable_word_confidence",
    },
    "kaldi": {"lattice": "write lattices as text, for `convert --from kaldi`"},
    "mrcp": {"word confidence": "word confidences, which Nuance leaves off by default"},
    "pocketsphinx": {
        **dict.fromkeys(("recognizer", "word confidence"), "bestpath=True"),
        **dict.fromkeys(("posterior", "variance", "acoustic"), _SPHINX_DECODER),
        **dict.fromkeys(("llr", "filler"), "an allphone decoder for filler scores, with compallsen=True on both"),
        "lattice": "get_lattice().write_htk(FILE), for `convert --from slf`",
    },
    "twilio": {"recognizer": "another speechModel, as Twilio does not promise a Confidence"},
    "vosk": {
        "recognizer": _VOSK_WORDS,
        "word confidence": _VOSK_WORDS,
        "posterior": _VOSK_LIST,
        "variance": _VOSK_LIST,
    },
    "whisper": {
        "recognizer": "response_format=verbose_json with segments, or word_timestamps=True in a local Whisper",
        "word confidence": "word_timestamps=True in a local Whisper; the hosted API scores no words",
    },
}


def settings(score: str, recognizers: Iterable[str]) -> list[str]:
    """How to turn a score on in these recognizers, which are known by their names; without any, in all that can."""
    names = " ".join(recognizers).lower()
    vendors = [vendor for vendor in _SETTINGS if vendor in names or not names]
    return [f"{vendor}: {_SETTINGS[vendor][score]}" for vendor in vendors if score in _SETTINGS[vendor]]

"""The calls that are timed, small and large, and the models trained for each."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby, islice, zip_longest
from operator import itemgetter
from pathlib import Path
from string import ascii_lowercase

import msgspec

from streamconf import read_log, train
from streamconf.formats.log import write_log
from tools.synthetic import calls

Maker = Callable[[int, int], Iterator[dict]]  # given a seed and a number of callers
MODELS = {"table": {"score": "auto", "by": ["state"]}, "context": {}, "rerank": {"rerank": True}}


def _changed(change: Callable[[dict, random.Random], list[dict]]) -> Maker:
    def make(seed: int, callers: int) -> Iterator[dict]:
        draw = random.Random(seed)
        for event in calls(seed, callers):
            yield from change(event, draw) if event["type"] == "result" else [event]

    return make


def _long(result: dict, draw: random.Random) -> list[dict]:
    """Sixty more words, never the same twice."""
    preamble = " ".join(f"w{int(draw.paretovariate(0.4)) % 900}x" for _ in range(60))
    for holder in (*result["nbest"], result["label"]):
        holder["text"] = f"{preamble} {holder['text']}"
    return [result | {"duration": result["duration"] + 20}]


def _written(result: dict, draw: random.Random) -> list[dict]:
    """As cloud recognizers write: with capitals, punctuation and timed words, and never the same sentence twice."""
    preamble = f"Well, it's {''.join(draw.choices(ascii_lowercase, k=6)).title()} here;"
    for holder in (*result["nbest"], result["label"]):
        holder["text"] = f"{preamble} {holder['text']}."
    words = [
        {"word": word, "start": place / 3, "end": (place + 1) / 3, "confidence": round(draw.random() ** 0.1, 3)}
        for place, word in enumerate(result["nbest"][0]["text"].split())
    ]
    return [result | {"words": words}]


def _enrolled(result: dict, draw: random.Random) -> list[dict]:
    """Speaker-dependent, with raw scores and a filler."""
    nbest = [hypothesis | {"score": 4 * hypothesis["score"] - 300} for hypothesis in result["nbest"]]
    return [result | {"mode": "sd", "nbest": nbest, "frames": 100, "filler": round(draw.gauss(-312, 3), 2)}]


def _tagged(result: dict, draw: random.Random) -> list[dict]:
    tag = {"type": "tag", "call": result["call"], "time": result["time"] - 1}
    return [*(tag | {"name": f"step {draw.randrange(200)}", "value": draw.choice("abc")} for _ in range(20)), result]


def _with_lattice(result: dict, draw: random.Random) -> list[dict]:
    """Some 1,000 links: 40 rivals in each of 25 places."""
    words = result["nbest"][0]["text"].split()
    links = [(place, rival) for place in range(25) for rival in range(40)]
    lattice = {
        "source": [place for place, _ in links],
        "target": [place + 1 for place, _ in links],
        "word": [f"rival{rival}" if rival else "".join(words[place : place + 1]) for place, rival in links],
        "acoustic": [
            round(draw.gauss(0, 1), 2) if rival else 7 + 3 * result["nbest"][0]["score"] for _, rival in links
        ],
        "times": [place / 10 for place in range(26)],
    }
    return [result | {"lattice": lattice}]


def _at_once(seed: int, callers: int) -> Iterator[dict]:
    """The first three turns of every call, each turn for all calls before the next."""
    whole = [list(call) for _, call in groupby(calls(seed, callers, calls_each=1), itemgetter("call"))]
    for step, events in enumerate(islice(zip_longest(*whole), 4)):
        yield from (event | {"time": 1.7e9 + 5 * step} for event in events if event)


# Each with the numbers of callers that are trained on, and timed.
SYNTHETIC: dict[str, tuple[Maker, int, int]] = {
    "5-best": (calls, 100, 300),
    "1-best": (lambda seed, callers: calls(seed, callers, hypotheses=1), 100, 300),
    "100-best": (lambda seed, callers: calls(seed, callers, hypotheses=100), 40, 60),
    "60-word utterances": (_changed(_long), 40, 100),
    "Punctuated, with words": (_changed(_written), 40, 100),
    "Speaker-dependent": (_changed(_enrolled), 40, 100),
    "20 tags a result": (_changed(_tagged), 40, 100),
    "1,000-link lattices": (_changed(_with_lattice), 20, 20),
    "10,000 calls at once": (_at_once, 300, 10_000),
}


@dataclass
class Workload:
    """`timed` gives the events that are sent, which are not those of `training`."""

    name: str
    folder: Path
    training: Callable[[], Iterator[dict]]
    timed: Callable[[], Iterator[dict]]

    @cached_property
    def log(self) -> Path:
        write_log(self.training(), self.folder / f"{self.name}.jsonl")
        return self.folder / f"{self.name}.jsonl"

    @cached_property
    def events(self) -> list[dict]:
        return [{name: value for name, value in event.items() if name != "label"} for event in self.timed()]

    @cached_property
    def results(self) -> int:
        return sum(event["type"] == "result" for event in self.events)

    def model(self, kind: str) -> Path:
        path = self.folder / f"{self.name} {kind}.model"
        if not path.exists():
            train(read_log(self.log), target="text", **MODELS[kind]).save(path)
        return path


@dataclass
class Bench:
    folder: Path
    data: Path | None
    only: Sequence[str]
    sizes: Sequence[int]
    rounds: int

    @cached_property
    def workloads(self) -> list[Workload]:
        found = []
        if self.data is not None:
            training, timed = (self.data / "dstc2" / f"{part}.jsonl.gz" for part in ("train", "dev"))
            found.append(Workload("DSTC2", self.folder, lambda: _read(training), lambda: _read(timed)))
        for name, (make, trained, timed_callers) in SYNTHETIC.items():
            found.append(Workload(name, self.folder, partial(make, 11, trained), partial(make, 12, timed_callers)))
        return [own for own in found if not self.only or any(part in own.name for part in self.only)]


def _read(path: Path) -> Iterator[dict]:
    return map(msgspec.to_builtins, read_log(path))

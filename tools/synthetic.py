"""Make synthetic calls to a railway booking line. Run as a program, it writes the sample that the package bundles.

Usage: python -m tools.synthetic [FOLDER]

No speech and no recognizer are behind these results. Callers differ in how clearly they come through; the made-up
recognizer confuses phrases that sound alike, and is surer of itself in some states than in others.
"""

import random
import sys
from collections.abc import Iterator
from itertools import accumulate
from math import exp, log
from pathlib import Path

from streamconf.formats.log import write_log

CITIES = ["boston", "austin", "houston", "newark", "new york", "denver", "dover", "portland", "oakland", "auckland"]
DAYS = ["today", "tuesday", "thursday", "friday", "monday", "sunday", "saturday", "wednesday"]
SEATS = ["one", "two", "four", "three", "five", "nine"]
WISHES = ["book a ticket", "look at tickets", "change a ticket", "train times", "cancel a ticket", "an agent"]

# A state's prompt, its slot, its values (likeliest first, and neighbours sound alike), its phrasings, and how much
# the recognizer overrates itself there.
STATES = {
    "menu": ("What would you like to do?", "wish", WISHES, ["{}", "i want {}", "{} please"], -1.0),
    "origin": ("Where are you leaving from?", "city", CITIES, ["{}", "from {}", "leaving from {}"], 0.8),
    "destination": ("Where are you going?", "city", CITIES, ["{}", "to {}", "going to {}"], 0.8),
    "day": ("On which day?", "day", DAYS, ["{}", "on {}", "{} morning"], 0.0),
    "seats": ("How many seats?", "seats", SEATS, ["{}", "{} seats", "{} please"], 1.3),
    "confirm": ("Shall I book that?", "answer", ["yes", "no"], ["{}", "{} please", "{} thanks"], -1.6),
}
ASIDES = ["hang on a moment", "sorry what", "not you i am on the phone", "let me think"]
STRAYS = ["the", "a", "and", "it", "in"]


def calls(seed: int, callers: int, calls_each: int = 3, hypotheses: int = 5) -> Iterator[dict]:
    """Labelled events in order of time: about seven results a call. Other seeds draw other callers of the same kind."""
    draw = random.Random(seed)
    clarities = [draw.gauss(0, 0.7) for _ in range(callers)]
    order = list(range(callers)) * calls_each
    draw.shuffle(order)
    for number, caller in enumerate(order):
        names = {"call": f"synthetic-{seed}-{number}", "caller": f"caller-{seed}-{caller}"}
        yield from _call(draw, names, 1_767_261_600.0 + 120 * number, clarities[caller], hypotheses)


def _call(draw: random.Random, names: dict, time: float, clarity: float, hypotheses: int) -> Iterator[dict]:
    line = draw.choice(["landline", "mobile", "mobile", "speakerphone"])
    clarity += {"landline": 0.5, "mobile": 0.0, "speakerphone": -0.7}[line]
    yield {"type": "tag", "call": names["call"], "time": time, "name": "line", "value": line}
    turn = 0
    for state in STATES:
        for _ in range(2):
            time = round(time + draw.uniform(4, 8), 2)
            result = _result(draw, state, clarity, hypotheses)
            yield {"type": "result", **names, "time": time, "turn": turn, **result}
            turn += 1
            if result["confidence"] > 0.45:  # the line that made this log guessed one threshold
                break
    yield {"type": "end", "call": names["call"], "time": time + 2}


def _result(draw: random.Random, state: str, clarity: float, hypotheses: int) -> dict:
    prompt, slot, values, phrasings, conceit = STATES[state]
    place = draw.choices(range(len(values)), cum_weights=list(accumulate(0.72**n for n in range(len(values)))))[0]
    phrasing, aside = draw.choice(phrasings), draw.random() < 0.07
    said = draw.choice(ASIDES) if aside else phrasing.format(values[place])

    candidates = {phrasing.format(values[place]): (values[place], 0.5 if aside else 2.3 + clarity)}
    for rival in range(max(hypotheses, 4)):
        value = values[(place + draw.choice([-2, -1, -1, 0, 1, 1, 2])) % len(values)]
        text = phrasing.format(value) + "".join(f" {draw.choice(STRAYS)}" for _ in range(rival % 2 + rival // 8))
        candidates.setdefault(text, (value, 0.0))
    scored = sorted(((mean + draw.gauss(0, 1.1), text, value) for text, (value, mean) in candidates.items()))[::-1]
    total = sum(exp(score) for score, _, _ in scored)
    meanings: dict[str, float] = {}
    for score, _, value in scored[:hypotheses]:
        meanings[value] = meanings.get(value, 0.0) + exp(score) / total
    share = min(exp(scored[0][0]) / total, 0.999)
    odds = log(share / (1 - share)) + conceit + draw.gauss(0.4, 0.5)
    return {
        "state": state,
        "prompt": prompt,
        "confidence": round(1 / (1 + exp(-odds)), 3),
        "duration": round(0.35 * len(said.split()) + draw.uniform(0.2, 0.8), 2),
        "nbest": [{"text": text, "score": round(score - log(total), 3)} for score, text, _ in scored[:hypotheses]],
        "meanings": [
            {"intent": "inform", "slots": {slot: value}, "confidence": round(mass, 3)}
            for value, mass in meanings.items()
        ],
        "recognizer": "synthetic",
        "label": {"text": said, "intent": "", "slots": {}, "oov": True}
        if aside
        else {"text": said, "intent": "inform", "slots": {slot: values[place]}},
    }


def write_sample(folder: Path) -> None:
    write_log(calls(1, 200), folder / "train.jsonl.gz")
    write_log(calls(2, 100), folder / "test.jsonl.gz")


if __name__ == "__main__":
    write_sample(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "streamconf" / "sample")

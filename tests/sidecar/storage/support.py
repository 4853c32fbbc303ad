"""What the tests of stored state share."""

import asyncio
import random
from contextlib import asynccontextmanager
from zlib import crc32

from msgspec.structs import replace

from streamconf import Engine, Model
from streamconf.context.features import DERIVED
from streamconf.events import Decision, as_event
from streamconf.sidecar.assembly import open_dispatcher
from streamconf.sidecar.settings import Settings

CALLER, PIN = "+15555550123", "seven three nine one"


class Telltale(Model):
    """Its decisions name a checksum of everything that a model could know of the call, so any lost context shows."""

    def decide(self, result, call, turn, attempt, *, words=False):
        history = call.history
        means = [history.measures, call.measures, (history.answers or {}).get(call.phrase(result.text))]
        known = (
            [feature(result, call) for feature in DERIVED.values()],
            [[value and float(value) for value in mean or ()] for mean in means],
            [(earlier.text, earlier.meaning) for earlier in call.turns.values()],
            call.tags,
        )
        decision = super().decide(result, call, turn, attempt, words=words)
        return replace(decision, partition=f"{history.results} before, {crc32(repr(known).encode())}")


MODEL = Telltale.fixed(0.5)


def result(call="c", turn=0, caller=CALLER, text="yes", confidence=0.9, **fields):
    event = {"type": "result", "call": call, "turn": turn, "caller": caller, "confidence": confidence}
    return as_event({**event, "nbest": [{"text": text, "score": -1.0}, {"text": "no", "score": -3.0}], **fields})


def end(call="c"):
    return as_event({"type": "end", "call": call})


def traffic(seed, count=400, lines=6):
    """Calls on several lines at once, with every kind of event. Lines use their names again, and callers come back."""
    draw, turns = random.Random(seed), [0] * lines
    for step in range(count):
        line, roll = draw.randrange(lines), draw.random()
        common = {"call": f"line-{line}", "time": 1_767_261_600.0 + step}
        if roll < 0.07:
            turns[line] = 0
            yield as_event({"type": "end", **common})
        elif roll < 0.17:
            yield as_event({"type": "tag", "name": draw.choice("ab"), "value": step, **common})
        elif roll < 0.27:
            yield as_event({"type": "feedback", "turn": draw.randrange(4), "correct": roll < 0.22, **common})
        else:
            secret = roll > 0.85
            text = PIN if secret else draw.choice(["call home", "the office", "voice mail"])
            yield result(
                turn=turns[line],
                caller="anonymous" if line == 0 else f"{CALLER}{line}",
                text=text,
                confidence=draw.random(),
                state=draw.choice(["menu", "menu", "pin"]),
                mode=draw.choice(["si", "sd"]),
                prompt=f"Was that {text}?",
                meanings=[{"intent": "inform", "slots": {"said": text}}],
                words=[{"word": word, "confidence": draw.random()} for word in text.split()],
                sensitive=secret or None,
                **common,
            )
            turns[line] += 1


@asynccontextmanager
async def running(model=MODEL, **settings):
    dispatcher = open_dispatcher(model, Settings(**{"store_deadline": 60, **settings}))
    try:
        yield dispatcher
    finally:
        await dispatcher.close()


async def decide(dispatcher, events):
    """The decisions for events that are sent one by one."""
    replies = [await dispatcher.handle(event) for event in events]
    assert not dispatcher.errors
    return [reply for reply in replies if isinstance(reply, Decision)]


def in_process(events, model=MODEL):
    return list(Engine(model).run(events))


def unmasked(decisions):
    return [decision for decision in decisions if decision.text not in (PIN, "masked")]


def results_before(decision):
    """How many results the caller's history held when `MODEL` made this decision."""
    return int(decision.partition.split()[0])


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)


def contents(folder):
    return b"".join(path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file())

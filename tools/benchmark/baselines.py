"""What a team would write in streamconf's place. None of it imports streamconf, or validates its input.

Usage: python baselines.py gate|lightgbm TRAINING_LOG (EVENTS DECISIONS | REQUESTS)
       python baselines.py fastapi TRAINING_LOG PORT
       python baselines.py replay|evaluate|harvest|convert|train LOG
       python baselines.py replay-lightgbm TRAINING_LOG LOG
"""

import json
import math
import sys


def read(path):
    with open(path, encoding="utf-8") as file:  # noqa: PTH123
        yield from map(json.loads, file)


def is_right(result):
    return result["nbest"][0]["text"] == result["label"]["text"]


def decide(result, confidence):
    action = "accept" if confidence >= 0.7 else "reprompt"
    answer = {"text": result["nbest"][0]["text"], "meaning": result["meanings"][0], "confidence": confidence}
    return {"type": "decision", "call": result["call"], "turn": result["turn"], "action": action, **answer}


class Learned:
    """Seventeen features of the list, the call and the caller, into a classifier with its default settings."""

    def __init__(self, log, kind):
        import numpy

        self.np, self.codes, self.calls, self.callers = numpy, {}, {}, {}
        pairs = [(self.row(event), is_right(event)) for event in read(log) if event["type"] == "result"]
        rows, rights = map(numpy.array, zip(*pairs, strict=True))
        if kind == "lightgbm":
            import lightgbm

            booster = lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(rows, rights))
            self.predict = lambda row: booster.predict(row, num_threads=1)[0]
        else:
            from sklearn.linear_model import LogisticRegression

            fitted = LogisticRegression(solver="newton-cholesky").fit(rows, rights)
            self.predict = lambda row: fitted.predict_proba(row)[0, 1]

    def row(self, result):
        np, nbest = self.np, result["nbest"]
        scores = np.array([hypothesis["score"] for hypothesis in nbest]).clip(-50)
        shares = np.exp(scores - scores.max())
        shares /= shares.sum()
        words, rivals = nbest[0]["text"].split(), [set(hypothesis["text"].split()) for hypothesis in nbest]
        listed = list(zip(shares.tolist(), rivals, strict=True))
        support = [sum(share for share, rival in listed if word in rival) for word in words] or [0]
        earlier, usual = self.calls.setdefault(result["call"], []), self.callers.get(result["caller"], 0.5)
        confidence, prompt = result["confidence"], result["prompt"].lower().split()
        row = [
            *(
                self.codes.setdefault(name, len(self.codes))
                for name in (result["state"], result["meanings"][0]["intent"])
            ),
            *(confidence, shares[0], scores[0] - scores[-1], scores.std(), -(shares * np.log(shares)).sum()),
            *(len(words), result["duration"], min(support), math.fsum(support) / len(support), usual, len(earlier)),
            *(earlier[-1][0] if earlier else 0.5, sum(said == words for _, said in earlier)),
            *(sum(word in prompt for word in words), result["meanings"][0]["confidence"]),
        ]
        earlier.append((confidence, words))
        self.callers[result["caller"]] = 0.9 * usual + 0.1 * confidence
        return row

    def handle(self, event):
        if event["type"] == "result":
            return decide(event, float(self.predict(self.np.array([self.row(event)]))))
        if event["type"] == "end":
            self.calls.pop(event["call"], None)
        return None


def gate(event):
    return decide(event, event["confidence"]) if event["type"] == "result" else None


async def serve(handle, *endpoints):
    import msgpack
    import zmq.asyncio

    context = zmq.asyncio.Context()
    if len(endpoints) == 1:
        router = context.socket(zmq.ROUTER)
        router.bind(endpoints[0])
        while True:
            *peer, message = await router.recv_multipart()
            await router.send_multipart([*peer, msgpack.packb(handle(msgpack.unpackb(message)) or {"type": "ack"})])
    events, decisions = context.socket(zmq.SUB), context.socket(zmq.PUB)
    events.subscribe(b"")
    events.connect(endpoints[0])
    decisions.bind(endpoints[1])
    while True:
        if decision := handle(msgpack.unpackb(await events.recv())):
            await decisions.send_multipart([f"decision/{decision['call']}/".encode(), msgpack.packb(decision)])


def serve_http(log, port):
    import uvicorn
    from fastapi import FastAPI

    app, model = FastAPI(), Learned(log, "scikit-learn")

    @app.post("/events")
    async def take(event: dict):
        return model.handle(event) or {"type": "ack"}

    uvicorn.run(app, port=int(port), log_level="error")


def offline(job, log):
    """Each job with one fixed threshold, and the standard library."""
    if job == "convert":
        for turn, heard in enumerate(read(log)):
            words = [
                {"word": w["word"], "start": w["start"], "end": w["end"], "confidence": w["conf"]}
                for w in heard["result"]
            ]
            answer = {
                "nbest": [{"text": heard["text"]}],
                "confidence": min(w["confidence"] for w in words),
                "words": words,
            }
            print(json.dumps({"type": "result", "call": log, "turn": turn, **answer}))
        return
    results = (event for event in read(log) if event["type"] == "result")
    if job == "replay":
        sys.stdout.writelines(json.dumps(gate(result)) + "\n" for result in results)
    elif job == "evaluate":
        print(sum(is_right(result) for result in results if gate(result)["action"] == "accept"))
    else:
        ranked = sorted((-result["confidence"], result["call"], result["nbest"][0]["text"]) for result in results)
        sys.stdout.writelines(json.dumps(kept) + "\n" for kept in ranked[: len(ranked) * 2 // 5])


def main(job, log, *places):
    if job in ("gate", "lightgbm"):
        import asyncio

        asyncio.run(serve(gate if job == "gate" else Learned(log, job).handle, *places))
    elif job == "fastapi":
        serve_http(log, *places)
    elif job == "train":
        Learned(log, "lightgbm")
    elif job == "replay-lightgbm":
        decisions = filter(None, map(Learned(log, "lightgbm").handle, read(*places)))
        sys.stdout.writelines(json.dumps(decision) + "\n" for decision in decisions)
    else:
        offline(job, log)


if __name__ == "__main__":
    main(*sys.argv[1:])

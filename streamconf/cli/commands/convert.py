import math
from pathlib import Path
from typing import Any

import click

from streamconf.cli.logs import FILE, OUTPUT, refuse_overwriting
from streamconf.formats import PAYLOAD_FORMATS
from streamconf.plural import counted

_LATTICES = ("slf", "kaldi")
_FORMATS_OF = {
    "pause": (*PAYLOAD_FORMATS, "ctm"),
    "segments": PAYLOAD_FORMATS,
    "confidence_scale": ("nlsml", "csv", "ctm"),
    "stm": ("ctm",),
    "words": ("kaldi",),
    "frame_shift": ("kaldi",),
    "node_times": ("slf",),
    "acoustic_scale": _LATTICES,
    "language_scale": _LATTICES,
    "word_penalty": _LATTICES,
}


@click.command()
@click.argument("files", nargs=-1, required=True, type=FILE)
@click.option(
    "--from",
    "format",
    required=True,
    type=click.Choice(sorted((*PAYLOAD_FORMATS, *_LATTICES, "csv", "ctm")), case_sensitive=False),
    help="What the files hold.",
)
@click.option("-o", "--output", type=OUTPUT, help="The log; else standard output.")
@click.option(
    "--pause",
    type=click.FloatRange(0),
    metavar="SECONDS",
    help="End a turn at any silence this long. Without it: 1 s, in streams that do not mark their turns.",
)
@click.option("--segments", is_flag=True, help="Write each final segment by itself, not joined into turns.")
@click.option("--separate-calls", is_flag=True, help="Make each result a call of its own; else a file is one call.")
@click.option("--skip-silence", is_flag=True, help="Leave out silent results, if the live dialog will not send any.")
@click.option(
    "--confidence-scale",
    type=click.Choice(["1", "100", "1000", "log"]),
    help="nlsml, csv, ctm: the confidence that means certainty (1, and 100 in MRCPv1), or log for log scores.",
)
@click.option("--stm", type=FILE, help="ctm: references, which give the turns and their labels.")
@click.option("--words", type=FILE, help="kaldi: the symbol table, words.txt.")
@click.option(
    "--frame-shift", type=click.FloatRange(0, min_open=True), metavar="SECONDS", help="kaldi: a frame's length (0.01)."
)
@click.option(
    "--node-times",
    type=click.Choice(["start", "end"]),
    help="slf: whether a node's time is its word's start (Sphinx, which is recognized) or end (HTK).",
)
@click.option("--acoustic-scale", type=click.FloatRange(0), help="Lattices: the weight of acoustic scores.")
@click.option("--language-scale", type=click.FloatRange(0), help="Lattices: the weight of language scores.")
@click.option("--word-penalty", type=float, help="Lattices: what each word adds to a path's score.")
def convert(files: tuple[Path, ...], format: str, output: Path | None, **options: Any) -> None:
    """Turn a recognizer's own output into a log.

    Interim results are skipped, and the final segments of a turn become one result. Files may be gzipped.
    """
    from streamconf.cli.output import note
    from streamconf.formats.convert import Converter
    from streamconf.formats.log import write_log

    for name, formats in _FORMATS_OF.items():
        value, flag = options[name], f"--{name.replace('_', '-')}"
        if value is not None and value is not False and format not in formats:
            raise click.UsageError(f"{flag} does not apply to {format}, only to {', '.join(formats)}")
        if isinstance(value, float) and not math.isfinite(value):
            raise click.UsageError(f"{flag} must be a finite number")
    refuse_overwriting(output, *files, options["stm"], options["words"])
    if options["confidence_scale"] not in (None, "log"):
        options["confidence_scale"] = float(options["confidence_scale"])

    converter = Converter(format=format, note=note, **options)
    count = write_log(converter.read(files), output)
    skipped = "".join(f"; skipped {number:,} {reason}" for reason, number in converter.skipped.items())
    note(f"Wrote {counted(count, 'result')}{f' to {output}' if output else ''}{skipped}")

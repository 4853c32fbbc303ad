"""Cutting a file of any size into lines or payloads, holding only one at a time."""

import io
import itertools
import json
import re
from collections.abc import Iterator
from typing import IO

from streamconf.errors import InputError
from streamconf.files import PathLike, opened

MAX_PAYLOAD = 64 * 2**20  # characters: hours of a vendor's batch transcript, with alternatives

_CHUNK = 2**16
_CONTENT = re.compile(r"[^\s,\ufeff]|\Z")
_MRCP_START = re.compile(r"\s*(?:MRCP/[12]\.0 |[A-Z-]+ \d+ (?:[A-Z-]+ )?MRCP/1\.0\s*$)")
_REMARKS = re.compile(r"(?:\s|//[^\n]*|<!--.*?-->)*+", re.DOTALL)


def lines(path: PathLike) -> Iterator[str]:
    """A text file's lines. One that is past `MAX_PAYLOAD` raises `InputError`."""
    with opened(path) as file:
        yield from _lines(path, file)


def payloads(path: PathLike, root: str | None = None) -> Iterator[tuple[int, object]]:
    """Each payload in a file, with the line that it starts on.

    JSON values may stand one a line, spread over lines, or in an array. Anything else is text: XML documents
    whose outermost element is `root`, with any MRCP headers before them, or without a `root`, one payload a line.
    """
    with opened(path) as file:  # only once, as it may be a pipe
        head = file.read(_CHUNK)
        if head.lstrip().startswith(("{", "[")):
            yield from _json_values(path, file, head)
            return
        numbered = enumerate(itertools.chain(io.StringIO(head + file.readline(MAX_PAYLOAD)), _lines(path, file)), 1)
        texts = _xml_documents(path, numbered, root) if root else numbered
        yield from ((number, text) for number, text in texts if not _REMARKS.fullmatch(text))


def _lines(path: PathLike, file: IO[str]) -> Iterator[str]:
    while line := file.readline(MAX_PAYLOAD + 1):
        if len(line) > MAX_PAYLOAD:
            raise _too_large(f"{path}: a line")
        yield line


def _json_values(path: PathLike, file: IO[str], text: str) -> Iterator[tuple[int, object]]:
    decode = json.JSONDecoder().raw_decode
    at, line, open_arrays = 0, 1, 0
    while True:
        start = next(_CONTENT.finditer(text, at)).start()
        line += text.count("\n", at, start)
        if text.startswith(("[", "]"), start):
            open_arrays += 1 if text[start] == "[" else -1
            at = start + 1
            continue
        try:
            value, at = decode(text, start)
        except json.JSONDecodeError as error:
            rest = len(text) - start
            if rest > MAX_PAYLOAD:
                raise _too_large(f"{path}, line {line}: the payload") from None
            # No JSON token holds a line break, so a fault before the last one is not for want of more text.
            more = "" if "\n" in text[error.pos :] else file.read(max(_CHUNK, rest))
            if more:
                text, at = text[start:] + more, 0
                continue
            if not rest and not open_arrays:
                return
            line += text.count("\n", start, error.pos)
            problem = error.msg.removesuffix(" at") if rest else "an array is not closed"
            raise InputError(f"{path}, line {line}: not valid JSON ({problem})") from None
        except (RecursionError, ValueError):
            raise InputError(f"{path}, line {line}: the JSON is nested too deeply, or has an endless number") from None
        yield line, value
        line += text.count("\n", start, at)


def _xml_documents(path: PathLike, numbered: Iterator[tuple[int, str]], root: str) -> Iterator[tuple[int, str]]:
    # "%3C" and "%3E" are the angle brackets of a result that Asterisk has URI-encoded.
    tags = re.compile(rf"(?:<|%3C)(/|%2F)?(?:[\w.-]+:)?{root}(?![\w.:-])(?:[^<>]*(/)>|\s*>|%3E)?")
    document, first, depth = io.StringIO(), 1, 0
    for number, line in numbered:
        cuts = [0] if _MRCP_START.match(line) else []
        if line.startswith("Completion-Cause:") and not document.tell():  # by itself, as FreeSWITCH gives it
            yield number, line
            continue
        for tag in tags.finditer(line):
            depth += -1 if tag[1] else 0 if tag[2] else 1
            if depth == 0:
                cuts.append(tag.end())
        for start, end in itertools.pairwise([0, *cuts, None]):
            if document.tell() or line[start:end].strip():
                first = first if document.tell() else number
                document.write(line[start:end])
            if document.tell() > MAX_PAYLOAD:
                raise _too_large(f"{path}, line {first}: the document")
            if end is not None:
                yield first, document.getvalue()
                document = io.StringIO()
    yield first, document.getvalue()


def _too_large(what: str) -> InputError:
    return InputError(f"{what} is past the limit of {MAX_PAYLOAD:,} characters")

import json
import tracemalloc

import pytest
from click.testing import CliRunner

from streamconf.cli import main
from streamconf.events import Hypothesis, Label, Meaning, decode_json
from streamconf.formats import PAYLOAD_FORMATS
from streamconf.formats.convert import Converter


def run(format, *arguments):
    return CliRunner().invoke(main, ["convert", "--from", format, *map(str, arguments)], catch_exceptions=False)


def results(format, *arguments):
    outcome = run(format, *arguments)
    assert outcome.exit_code == 0, outcome.stderr
    return [decode_json(line) for line in outcome.stdout.splitlines()]


def texts(format, *arguments):
    return [result.text for result in results(format, *arguments)]


@pytest.fixture
def file(tmp_path):
    def save(text, name="in.txt"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode())
        return path

    return save


def vosk(word, start):
    return {"text": word, "result": [{"word": word, "start": start, "end": start + 0.5, "conf": 0.9}]}


STREAM = [vosk("don't", 0), {"partial": "can"}, vosk("cancel", 1), vosk("yes", 9), vosk("again", 0)]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(map(json.dumps, STREAM)),
        "\ufeff" + "\r\n\r\n".join(map(json.dumps, STREAM)),
        "".join(json.dumps(one, indent=2) for one in STREAM),
        json.dumps(STREAM, indent=20_000),
    ],
    ids=["lines", "windows", "printed", "array over many reads"],
)
def test_a_stream_becomes_turns_however_it_was_saved(file, text):
    assert texts("vosk", file(text)) == ["don't cancel", "yes", "again"]


def test_pause_and_segments(file):
    path = file(json.dumps(STREAM))
    assert texts("vosk", path, "--pause", 20) == ["don't cancel yes", "again"]
    assert texts("vosk", path, "--segments") == ["don't", "cancel", "yes", "again"]


def test_a_recording_is_one_turn_unless_a_pause_is_given(file):
    path = file(
        json.dumps({"segments": [{"text": "no", "start": 0, "end": 1}, {"text": "wait", "start": 4, "end": 5}]})
    )
    assert (texts("whisper", path), texts("whisper", path, "--pause", 2)) == (["no wait"], ["no", "wait"])


def test_calls_are_named_by_the_user_the_vendor_or_the_file(file):
    wrapped = file(json.dumps({"call": "c7", "state": "pin", "label": {"text": "no"}, "payload": vosk("no", 0)}))
    assert [(one.call, one.state, one.label) for one in results("vosk", wrapped)] == [("c7", "pin", Label("no"))]
    forms = file("CallSid=CA1&From=%2B15&SpeechResult=a+b\nCallSid=CA2&Digits=1\n")
    assert [(one.call, one.caller, one.text) for one in results("twilio", forms)] == [
        ("CA1", "+15", "a b"),
        ("CA2", None, "1"),
    ]
    alike = [file('{"text": "no"}', name) for name in ("a/out.json", "b/out.json")]
    assert [one.call for one in results("vosk", *alike)] == ["a/out", "b/out"]


def test_the_users_turns_and_times_keep_wrapped_payloads_apart_and_in_order(file):
    said = [
        ("a", 100, "city", vosk("rome", 0)),
        ("a", 101, "day", vosk("monday", 1)),
        ("b", 500, "city", vosk("oslo", 0)),
    ]
    said += [("b", 509, "day", vosk("friday", 9))]
    path = file(json.dumps([dict(zip(("call", "time", "state", "payload"), one, strict=True)) for one in said]))
    assert texts("vosk", path) == ["rome", "monday", "oslo", "friday"]


def test_many_xml_documents_and_mrcp_messages_in_one_file(file):
    xml = '<?xml version="1.0"?>\n<result><interpretation><instance><result>1</result></instance>\n'
    xml += "<input>one</input></interpretation></result>"
    head = "MRCP/2.0 9 RECOGNITION-COMPLETE 1 COMPLETE\nCompletion-Cause: {}\n\n".format
    path = file(xml + xml + "\n" + head("001 no-match") + head("006 recognizer-error") + head("000 success") + xml)
    assert [one.status or one.text for one in results("nlsml", path)] == ["one", "one", "no_match", "one"]
    bare = file(f"Completion-Cause: 002\n{xml}", "freeswitch.txt")
    assert [one.status or one.text for one in results("nlsml", bare)] == ["no_input", "one"]
    assert "skipped 1 failed" in run("nlsml", path).stderr


@pytest.mark.parametrize(
    ("format", "text", "options", "message"),
    [
        ("vosk", "", [], "holds no payload"),
        ("vosk", '{"text": "a"}\n\n{"text": "b"\n{"text": "c"}\n', [], "line 4: not valid JSON"),
        ("vosk", '[{"text": "a"},', [], "array is not closed"),
        ("azure", '\n{"text": "a"}', [], "line 2: not azure"),
        ("azure", '{"RecognitionStatus": "Error"}', [], "reports a failure"),
        ("vosk", '{"text": "a"}', ["--acoustic-scale", 1], "does not apply to vosk"),
        ("csv", "text,confidence\nyes,82\n", [], "line 2, column confidence: '82' is not between 0 and 1"),
        ("csv", "text,time\nyes,46082.5\n", [], "day number"),
        ("ctm", "f A 0 1 yes -6.7\n", [], "line 1: the confidence -6.7"),
        ("ctm", "f A 5 1 yes\nf A 0 1 no\n", [], "line 2: the time runs backwards"),
        ("slf", "start=0 end=1\nJ=0 S=0 E=1 W=a\nJ=1 S=1 E=0 W=b\n", [], "cycle"),
    ],
)
def test_a_fault_is_named_and_leaves_the_old_log(file, format, text, options, message):
    log = file("old", "log.jsonl")
    outcome = run(format, file(text), "-o", log, *options)
    assert (outcome.exit_code, log.read_text()) == (2, "old")
    assert message in outcome.stderr


def test_the_input_is_never_overwritten(file):
    path = file('{"text": "a"}')
    assert (run("vosk", path, "-o", path).exit_code, path.read_text()) == (2, '{"text": "a"}')


def test_csv(file):
    path = file(
        "Call ID;Time;Text;Confidence;Text 2;Intent;Slot City;Label;Feature SNR;WER\n"
        "c1;1970-01-02 00:00:00;boston;82;austin;fly;BOS;austin;12,5;1\nc1;;;0;;;;;;\n"
    )
    answer, silence = results("csv", path, "--confidence-scale", 100)
    assert (answer.call, answer.time, answer.nbest) == (
        "c1",
        86400,
        [Hypothesis("boston", None, 0.82), Hypothesis("austin")],
    )
    assert (answer.meanings, answer.label) == ([Meaning("fly", {"city": "BOS"})], Label("austin"))
    assert (answer.features, silence.status, silence.confidence) == ({"snr": 12.5}, "no_input", None)
    assert "ignored the columns wer" in run("csv", path, "--confidence-scale", 100).stderr


def test_ctm_is_cut_by_pauses_or_labelled_by_stm(file):
    ctm = file(";; x\nf A 0 .4 UH .9\nf B 0 .4 HI\nf A .5 .4 YES .6\nf A 5 1 COUGH .1\nf A 9 1 <sil> 1\n", "h.ctm")
    assert [(one.call, one.text, one.confidence) for one in results("ctm", ctm)] == [
        ("f-A", "UH YES", 0.6),
        ("f-A", "COUGH", 0.1),
        ("f-B", "HI", None),
    ]
    stm = file(
        "f a ann 8 9 bye\nf a ann 0 2 <O> { um / uh / @ } (oh) yes;tag\nf a ann 4 7 IGNORE_TIME_SEGMENT_IN_SCORING\n"
    )
    assert [(one.text, one.caller, one.label) for one in results("ctm", ctm, "--stm", stm)] == [
        ("UH YES", "ann", Label("uh yes")),
        ("", "ann", Label("bye")),
        ("HI", None, None),
    ]
    assert "none of its files" in run("ctm", ctm, "--stm", file("g a ann 0 2 yes\n")).stderr


def test_the_scales_choose_a_lattices_answer(file):
    path, words = file("u\n0 1 1 1,30,\n0 1 2 3,20,\n1\n"), file("<eps> 0\nno 1\nknow 2\n", "words.txt")
    assert texts("kaldi", path, "--words", words) == ["no"]
    assert texts("kaldi", path, "--words", words, "--acoustic-scale", 1) == ["know"]


@pytest.mark.parametrize(
    ("format", "head", "line"),
    [("vosk", "[", '{{"text": "{}"}},' + " " * 200), ("csv", "text\n", "{}\n"), ("ctm", "", "f A {} .1 yes\n")],
)
def test_memory_does_not_grow_with_the_file(file, format, head, line):
    def peak(count):
        path = file(head + "".join(line.format(2 * index) for index in range(count)) + "]" * (head == "["))
        tracemalloc.start()
        try:
            assert sum(1 for _ in Converter(format=format).read([path])) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1000) + 100_000 > peak(4000)


# For each real payload: how many turns, and the first one's opening, confidence and first word's start.
REAL = {
    "amazon/batch.json": (2, "Unit one page 14. Real", 0.996, 0.009),
    "amazon/batch_alternatives.json": (1, "She was gone", 0.627, 0.49),
    "amazon/stream_session.jsonl": (1, "Good day to you transcribe. This is", 0.59, 0.13),
    "assemblyai/batch.json": (1, "Yeah. As much", 0.9494, 0.17),
    "assemblyai/batch_speakers.json": (2, "Unit one, page", 0.92422, 0.25),
    "assemblyai/turn_final.json": (1, "Hello world", 0.9, 0),
    "assemblyai/turn_partial_no_words.json": (0,),
    "azure/batch_nbest.json": (2, "unit one page fourteen", 0.8963676, 0.22),
    "azure/detailed_unsorted.json": (1, "what's the weather", 0.9052885, None),
    "azure/simple.json": (1, "Remind me", None, None),
    "ctm_stm/basic.ctm": (6, "JAVA WILL", 0.92, 1),
    "ctm_stm/confidence.ctm": (1, "THEY PRIDE", 0.05, 0.05),
    "ctm_stm/no_confidence.ctm": (3, "THEY PRIDE", None, 0.05),
    "deepgram/prerecorded.json": (1, "Yep. I said", 0.9991429, 5.52),
    "deepgram/prerecorded_utterances.json": (6, "Yeah. As as", 0.9790507, 0.08),
    "deepgram/stream_empty.json": (1, "no_input", None, None),
    "deepgram/stream_final_weak_word.json": (1, "Testing. 123.", 0.987885, 1.22),
    "deepgram/stream_segment.json": (1, "Ensure domestic", 0.9897461, 6.251818),
    "emma/nbest.xml": (1, "flights from boston", 0.75, None),
    "emma/nbest_no_tokens.xml": (1, "", 0.6, None),
    "emma/noinput.xml": (1, "no_input", None, None),
    "emma/uninterpreted.xml": (1, "no_match", None, None),
    "google/v1_diarized_repeat.json": (1, "Avete anche", 0.20890664, 0),
    "google/v1_seconds_nanos.json": (1, "There was a day", 0.9535143, 12.9),
    "google/v2_batch_transcript.json": (1, "unit 1 page 14 real conversations hello", 0.8735276, None),
    "kaldi/compact_aligned.txt": (1, "2 3 5 2 6 7 8", None, 0),
    "kaldi/compact_final_weight.txt": (1, "2 3 2", None, 0),
    "kaldi/compact_no_alignment.txt": (1, "11 7 9", None, None),
    "nlsml/mrcpv1_no_confidence.msg": (1, "may I speak", None, None),
    "nlsml/nbest_unsorted.xml": (1, "I want to go to Stockholm", 0.4, None),
    "nlsml/nomatch.xml": (1, "no_match", None, None),
    "nlsml/unimrcp_demo.xml": (1, "one", 0.97, None),
    "nlsml/vosk_noinput_conf1.xml": (1, "no_input", None, None),
    "slf/sphinx4_words_on_nodes.slf": (1, "the green one right in the middle", None, 0.27),
    "slf/words_on_links.slf": (1, "it didn't elaborate", None, 0.62),
    "vosk/alternatives_grammar.json": (1, "experience proves", None, 0.36),
    "vosk/empty_alternatives_conf1.json": (1, "no_input", None, None),
    "vosk/empty_text.json": (1, "no_input", None, None),
    "vosk/partial.json": (0,),
    "vosk/words_server.json": (1, "experience proves", 1, 0.36),
    "whisper/openai_words_no_scores.json": (1, "Galileo was", None, 0),
    "whisper/timestamped_variant.json": (1, "Yeah, as much", 0.89, 0.12),
}


@pytest.mark.parametrize("name", REAL)
def test_real_payloads_convert_under_their_own_format_alone(shared, name):
    path, format = shared / "data/formats" / name, name.partition("/")[0].removesuffix("_stm")
    turns, (count, *expected) = results(format, path), REAL[name]
    assert len(turns) == count
    if turns:
        first = turns[0]
        assert (first.status or first.text).startswith(expected[0])
        assert [first.confidence, first.words and first.words[0].start] == pytest.approx(expected[1:])
    for other in {*PAYLOAD_FORMATS, "csv", "ctm", "slf", "kaldi"} - {format}:
        outcome = run(other, path)
        assert (outcome.exit_code, outcome.stdout) == (2, ""), other


def test_real_ctm_is_cut_as_sclite_cuts_it(shared):
    folder = shared / "data/formats/ctm_stm"
    turns = results("ctm", folder / "lvc_hypc.ctm", "--stm", folder / "lvc_ref.stm")
    assert (len(turns), sum(len(turn.words or ()) for turn in turns)) == (61, 1724)


def test_silence_can_be_left_out(file):
    path = file("\n".join(map(json.dumps, [{"text": ""}, vosk("yes", 9), {"text": ""}, {"text": ""}])))
    assert texts("vosk", path) == ["", "yes", ""]
    assert texts("vosk", path, "--skip-silence") == ["yes"]
    assert "skipped 2 silent" in run("vosk", path, "--skip-silence").stderr


def test_a_message_that_vendors_share_names_them_all(file):
    assert "looks like assemblyai or deepgram" in run("google", file('{"type": "SpeechStarted"}')).stderr

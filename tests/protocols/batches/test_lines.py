import io
import json

import pytest

from byheart.protocols.batches.lines import LineError, encode_line, read_request_lines, response_line
from tests.jobs.uploads.helpers import CHAT, chat, request_file

BODIES = [chat("one\u2028two\u2029three\x85four\nfive\x0c"), chat("Tromsø 🦩")]
CLEAN = request_file(BODIES)
GOOD = {"custom_id": "a", "method": "POST", "url": CHAT, "body": {}}


def read(content):
    return list(read_request_lines(io.BytesIO(content), 1))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        b"\xef\xbb\xbf" + CLEAN,
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.rstrip(),
        b"\n" + CLEAN.replace(b"\n", b" \n\t\n\n"),
        b"".join(b"\xef\xbb\xbf" + line + b"\n" for line in CLEAN.split(b"\n")),
    ],
)
def test_every_line_is_read_whole_however_the_file_was_saved(content):
    assert [(line.custom_id, line.body) for line in read(content)] == [
        ("row-0", BODIES[0]),
        ("row-1", BODIES[1]),
    ]


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        (b'{"custom_id": "a",', "invalid_json_line", "one whole JSON object"),
        (b"[" * 10_000, "invalid_json_line", "recursion limit"),
        (b"[]", "invalid_json_line", "must be a JSON object"),
        ('{"custom_id": "ø"}'.encode("cp1252"), "invalid_json_line", "not UTF-8"),
        (b"x" * (3 << 20), "line_too_long", "1 MiB"),
        (GOOD | {"custom_id": 7}, "invalid_custom_id", "must be a string"),
        (GOOD | {"custom_id": "x" * 513}, "invalid_custom_id", "512"),
        (GOOD | {"method": "GET"}, "invalid_method", "POST"),
        (GOOD | {"url": "/v1/files"}, "invalid_url", CHAT),
        (GOOD | {"url": [CHAT]}, "invalid_url", CHAT),
        (GOOD | {"body": "{}"}, "invalid_request", "body"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_line_is_named_and_the_next_is_read(line, code, words):
    raw = line if isinstance(line, bytes) else json.dumps(line).encode()
    fault, *others = read(b"\n" + raw + b"\n" + CLEAN)
    assert isinstance(fault, LineError) and fault.code == code
    assert fault.explanation.startswith("line 2: ") and words in fault.explanation
    assert [line.number for line in others] == [3, 4]


def test_a_result_is_one_line_to_any_reader():
    (line,) = encode_line(response_line("batch", "a\u2028", 200, BODIES[0])).decode().splitlines()
    assert json.loads(line)["response"]["body"] == BODIES[0]

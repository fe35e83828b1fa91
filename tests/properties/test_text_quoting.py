"""Users' text stays text in tables, headers, mail, chat, metrics, uploads and terminals."""

import csv
import email
import email.policy
import html
import io
import json
import re
import unicodedata
import uuid
from types import SimpleNamespace

from django.core.files.uploadhandler import MemoryFileUploadHandler
from django.http.multipartparser import MultiPartParser
from django.utils import timezone
from htchirp.htchirp import quote
from hypothesis import assume, example, given
from hypothesis import strategies as st
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from gpuportal.cli.client import multipart, screen
from gpuportal.runner import masking, names
from jobs import spreadsheets
from jobs.notifications.message import Message
from jobs.occupancy import metrics
from tests.properties.inputs import any_texts, check_storable, in_pieces, texts
from workers.notifying import mail, payloads

_long = st.builds(lambda text, times: text * times, any_texts, st.sampled_from([1, 1, 30, 900]))
messages = st.builds(Message, st.just("job"), st.just("Job 7 failed"), _long, st.lists(_long, max_size=2), st.just("/"))


def delivery(message):
    destination = SimpleNamespace(shown="alice@lab.example")
    stored = message.to_json()
    check_storable(stored)
    return SimpleNamespace(message=stored, destination=destination, created=timezone.now(), message_id=uuid.UUID(int=1))


@given(st.lists(st.lists(texts, min_size=2, max_size=2), max_size=5))
def test_a_csv_cell_reads_back_and_is_never_a_formula(rows):
    content = spreadsheets.response("a.csv", ["a", "b"], rows).content.decode("utf-8-sig")

    _, *read = csv.reader(io.StringIO(content, newline=""))

    for written, found in zip(rows, read, strict=True):
        for text, cell in zip(written, found, strict=True):
            assert cell in (text, f"'{text}") and not cell.lstrip().startswith(("=", "+", "-", "@"))


@given(messages)
def test_a_jobs_name_is_all_of_a_mails_subject_and_adds_no_header(message):
    sent = delivery(message)
    stored = Message(**sent.message)

    raw = mail._compose(sent, SimpleNamespace(sender_name="Portal", sender="portal@lab.example", domain="lab.example"))

    read = email.message_from_bytes(raw, policy=email.policy.default)
    assert read["Subject"] == stored.subject
    assert len(read.keys()) == 9 and read["To"] == "alice@lab.example"
    assert read.get_content().replace("\r\n", "\n").startswith("\n\n".join([stored.subject, *stored.paragraphs]))
    assert raw.isascii() and max(map(len, raw.split(b"\r\n"))) <= 998


@given(messages)
def test_slack_gets_users_text_only_as_plain_text_that_fits(message):
    sent = delivery(message)

    payload = json.loads(json.dumps(payloads.slack(sent)))

    assert payload["text"] == f"<{message.url}|Job 7 failed>"
    said = [text for text in (sent.message["name"], *sent.message["paragraphs"]) if text]
    for text, block in zip(said, payload["blocks"][1:], strict=True):
        shown = block["text"]["text"]
        assert block["text"]["type"] == "plain_text" and len(shown) <= 3000 and not {*"<>"} & {*shown}
        assert html.unescape(shown) == text or text.startswith(html.unescape(shown.removesuffix("…")))


@given(texts, texts)
def test_a_prometheus_label_reads_back(pool, model):
    family = metrics._gauge("gpus", "GPUs.", ["pool", "model"], [(pool, model, 2)])

    (read,) = text_string_to_metric_families(generate_latest(SimpleNamespace(collect=lambda: [family])).decode())

    assert [(sample.labels, sample.value) for sample in read.samples] == [({"pool": pool, "model": model}, 2)]


@given(texts, texts, st.binary(max_size=30))
def test_the_clis_upload_is_one_field_and_one_file_whatever_they_hold(text, name, content):
    name = f"a{name.replace('/', '')}.py"
    form = multipart.Form([("arguments", text)], [multipart.File("script", name, io.BytesIO(content), len(content))])
    portal = SimpleNamespace(post=lambda route, chunks, headers: (b"".join(chunks), headers))

    body, headers = form.post(portal, "jobs")

    meta = {"CONTENT_TYPE": headers["Content-Type"], "CONTENT_LENGTH": headers["Content-Length"]}
    fields, files = MultiPartParser(meta, io.BytesIO(body), [MemoryFileUploadHandler()], "utf-8").parse()
    assert (fields.dict(), list(files), files["script"].read()) == ({"arguments": text}, ["script"], content)
    assert len(body) == int(headers["Content-Length"])
    if name.isprintable() and not {*"\\&%"} & {*name}:  # Django drops controls, and decodes HTML's entities
        assert files["script"].name.replace("%22", '"') == name


@given(any_texts)
def test_the_cli_prints_no_control_character(capsys, text):
    screen.show(text)
    screen.table([[text, 1]])
    screen.json_line(text)

    printed = capsys.readouterr().out
    assert printed.count("\n") == text.count("\n") + 3
    assert not {unicodedata.category(sign) for sign in printed.replace("\n", "")} & {"Cc", "Cs", "Zl", "Zp"}
    assert json.loads(printed.split("\n")[-2]) == json.loads(json.dumps(text))


@given(texts, st.sampled_from([1, 40, 200]))
@example("a" + " " * 398 + "b", 1)
def test_a_plain_name_fits_on_one_line_of_chirp(name, times):
    assume(names.is_plain(name := name * times))

    line = f"open starts/0001/files/{quote(name)} wct 420".encode()

    assert len(line) < 1024 and not re.search(rb"[\0-\x1f]", line)


@given(texts, st.data())
def test_a_secret_is_masked_however_the_output_is_cut(secret, draws):
    secret = f"key-{secret}-end"
    mask = masking.Mask({"KEY": secret})
    output = draws.draw(texts).join(["", secret, repr(secret), json.dumps(secret), "\n"]).encode()
    stream = masking.Filter(mask)

    shown = b"".join(map(stream.feed, draws.draw(in_pieces(output)))) + stream.end()

    assert shown == mask.over(output) and secret.encode() not in shown

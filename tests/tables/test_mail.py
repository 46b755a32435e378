import base64
import io
from email.message import EmailMessage

import pytest

from byheart.errors import RequestError
from byheart.tables.documents.mail import split_mailbox
from tests.tables.samples import SAVED, FakeOcr, pdf, picture, saved, text_of


def message(body="Erstattet: 84,50 €", subject="Für Sie", **options):
    mail = EmailMessage()
    mail["Subject"] = subject
    mail.set_content(body, **options)
    return mail


def attach(mail, data, name, **options):
    mail.add_attachment(data, "application", "octet-stream", filename=name, **options)
    return mail


def read(mail, ocr=None):
    return text_of(bytes(mail), "a.eml", ocr)


@pytest.mark.parametrize("cte", ["quoted-printable", "base64", "8bit"])
@pytest.mark.parametrize("charset", ["utf-8", "cp1252"])
@pytest.mark.parametrize("subtype", ["plain", "html"])
def test_a_message_is_decoded(cte, charset, subtype):
    data = bytes(message(cte=cte, charset=charset, subtype=subtype)).replace(b"cp1252", b"iso-8859-1")
    windows = b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n").replace(cte.encode(), f"{cte} ".encode())
    assert text_of(data, "a.eml") == text_of(windows, "a.eml") == "Subject: Für Sie\n\nErstattet: 84,50 €"


@pytest.mark.parametrize(
    ("plain", "expected"),
    [("*Total* $5 <https://example.com/a/b/c>", "Total $5"), ("Ask for Ada", "Ask for Ada\n\nTotal $5")],
)
def test_two_versions_of_a_body_are_read_once_unless_they_differ(plain, expected):
    mail = message(plain)
    mail.add_alternative("<b>Total</b> $5", subtype="html")
    assert read(mail) == f"Subject: Für Sie\n\n{expected}"


def test_attachments_are_read_at_any_depth_or_named(caplog):
    inner = attach(message("See the bill", "Bill"), pdf("One", "Two"), "bill.pdf")
    mail = attach(message("Forwarded"), b"PK", "old.zip")
    mail.add_attachment(inner)
    attach(mail, (SAVED / "report.xls").read_bytes(), "report.xls")
    parts = read(mail).split("\n\n")
    assert parts[1:-1] == [
        "Forwarded",
        "Attachment, not read: old.zip",
        "Attached message:",
        "Subject: Bill",
        "See the bill",
        "Attachment: bill.pdf\nOne\nTwo",
    ]
    assert parts[-1].startswith("Attachment: report.xls\n") and "North\t15%\t00123" in parts[-1]
    assert "'old.zip' in a.eml is left out" in caplog.text


def test_an_attachment_in_an_unstated_encoding_is_named_and_the_rest_is_read(caplog):
    mail = attach(message("Paid"), "Müller;5".encode("cp1252"), "a.csv")
    assert read(mail).endswith("Paid\n\nAttachment, not read: a.csv")
    assert "'a.csv' in a.eml is not UTF-8" in caplog.text and "--encoding" in caplog.text


@pytest.mark.parametrize(("delsp", "space"), [("yes", ""), ("no", " ")])
def test_flowed_lines_are_joined(delsp, space):
    body = "12 \r\n345\r\n From\r\n> a \r\n> b \r\nc\r\n-- \r\nAda"
    text = text_of(f"Content-Type: text/plain; format=flowed; delsp={delsp}\r\n\r\n{body}", "a.eml")
    assert text == f"12{space}345\nFrom\n> a{space}b{space}\nc\n-- \nAda"


def test_an_attached_message_may_be_in_base64():
    head = b"Content-Type: message/rfc822\nContent-Transfer-Encoding: base64\n\n"
    assert text_of(head + base64.encodebytes(bytes(message())), "a.eml").endswith("Erstattet: 84,50 €")


def test_an_attached_scan_needs_ocr_and_a_logo_does_not():
    mail = message('<img src="cid:logo">Paid', subtype="html")
    attach(mail, saved(picture(size=(90, 40))), "logo.png", cid="<logo>")
    assert read(mail) == read(mail, FakeOcr()) == "Subject: Für Sie\n\nPaid"
    attach(mail, saved(picture()), "scan.png", cid="<scan>")
    assert read(mail, FakeOcr()).endswith("Paid\n\nAttachment: scan.png\nseen by OCR")
    with pytest.raises(RequestError, match=r"'scan\.png' in a\.eml needs OCR"):
        read(mail)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (bytes(attach(message(), b"none", "b.pdf")), "cannot read 'b.pdf' in a.eml as a PDF"),
        (b"Content-Type: application/pkcs7-mime\n\nx", "sealed with S/MIME"),
        (b"Content-Type: multipart/mixed; boundary=b\n\n" + b"--b\n\nx\n" * 5000, "more than 1,000 parts"),
        (b"Dear Sir", "does not start with headers"),
    ],
    ids=["attachment", "sealed", "parts", "headers"],
)
def test_what_cannot_be_read_names_the_cause(data, reason):
    with pytest.raises(RequestError, match=reason):
        text_of(data, "a.eml")


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_a_mailbox_parts_only_where_a_message_starts(newline):
    data = b"From a\nSubject: A\n\nFrom now on\npay\n>From here\n\nFrom b\nSubject: B\n\nend"
    messages = split_mailbox(io.BytesIO(data.replace(b"\n", newline)), "a.mbox")
    expected = [b"Subject: A\n\nFrom now on\npay\nFrom here\n\n", b"Subject: B\n\nend"]
    assert [each.replace(newline, b"\n") for each in messages] == expected

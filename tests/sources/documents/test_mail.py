import mailbox
from email.message import EmailMessage
from email.policy import SMTP

import pytest

from semsearch.errors import UnreadableError
from tests.helpers import ids, outline, pdf_bytes, write

BODY = "Grüße aus Köln. Die Lieferung der bestellten Möbel verzögert sich leider um ungefähr drei Wochen."
SHOWN = f"Verzögerung\n\nFrom: Büro <office@example.org>\nDate: Tue, 31 Mar 2026 09:30:00 +0200\n\n{BODY}"


def mail(body=BODY, **options):
    message = EmailMessage()
    message["Subject"], message["From"] = "Verzögerung", "Büro <office@example.org>"
    message["Date"] = "Tue, 31 Mar 2026 09:30:00 +0200"
    message.set_content(body, **options)
    return message


def with_html(message):
    message.add_alternative(f"<style>p {{}}</style><p>{BODY}</p>", subtype="html")
    return message


@pytest.mark.parametrize(
    "data",
    [
        mail().as_bytes(),
        mail().as_bytes(policy=SMTP),
        mail(cte="8bit").as_bytes(policy=SMTP.clone(utf8=True)),
        b"\xef\xbb\xbf" + mail(cte="base64").as_bytes(),
        mail(charset="iso-8859-1", cte="quoted-printable").as_bytes(),
        mail(cte="8bit").as_bytes().decode().encode("utf-16"),
        mail(BODY.replace("leider ", "leider \n"), params={"format": "flowed"}).as_bytes(),
        mail(f"<p>{BODY}</p>", subtype="html").as_bytes(),
        with_html(mail()).as_bytes(),
        mail().as_bytes(unixfrom=True),
    ],
    ids=range(10),
)
def test_a_mail_reads_alike_however_it_was_sent_and_saved(read, data):
    extract = read("a.eml", data)
    assert (extract.text, outline(extract)) == (SHOWN, [(1, "Verzögerung")])
    assert extract.metadata["date"] == "2026-03-31T09:30:00+02:00"


def test_a_body_with_a_lost_boundary_is_still_read(read):
    assert read("a.eml", "Subject: a\nContent-Type: multipart/related; boundary=x\n\nOak chairs").text.endswith(
        "Oak chairs"
    )


def test_a_line_of_a_body_that_starts_with_from_does_not_end_it(read):
    body = "From 9:00 to 10:30 in room Zeta.\n\nFrom Monday we open at 9:30.\nThanks"
    assert read("a.mbox", f"From - Tue Mar 31 09:30:00 2026\nSubject: Hours\n\n{body}").text == f"Hours\n\n{body}"


def test_attachments_are_read_or_named(read):
    message = mail()
    message.add_attachment(pdf_bytes([["Invoice for oak chairs."]]), "application", "pdf", filename="../invoice.pdf")
    message.add_attachment(b"junk", "application", "zip", filename="photos.zip")
    message.add_attachment(mail("An earlier promise."))
    extract = read("a.eml", message.as_bytes())
    assert all(words in extract.text for words in (BODY, "oak chairs", "photos.zip", "earlier promise"))
    assert extract.unread == ("its part photos.zip was not read, as this kind of file is not supported",)


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_a_mailbox_has_a_document_for_each_message(index, tmp_path, newline):
    box = mailbox.mbox(write(tmp_path / "docs", {"inbox.mbox": ""}) / "inbox.mbox")
    for body in ("Owls hunt at night.\nFrom here at 9:30 on, nothing.", "Pianos need tuning."):
        box.add(mail(body))
    box.close()
    write(tmp_path, {"docs/inbox.mbox": (tmp_path / "docs/inbox.mbox").read_bytes().replace(b"\n", newline)})
    assert index.sync(tmp_path / "docs").added == 2
    assert ids(index.search("pianos", mode="keyword", where="date>2026-01-01")) == ["docs/inbox.mbox#2"]
    assert index.get("docs/inbox.mbox#1").text.endswith("\nFrom here at 9:30 on, nothing.")


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.eml", "Just some words.", "no mail headers"),
        ("a.mbox", "Just some words.", "not a mailbox"),
        ("a.eml", "Subject: a\nContent-Type: application/pkcs7-mime\n\nAAAA", "encrypted"),
    ],
)
def test_a_bad_mail_has_its_reason(read, name, content, reason):
    with pytest.raises(UnreadableError, match=reason):
        read(name, content)

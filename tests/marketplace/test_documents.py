"""Every kind of document, as people save it, gives its text or a reason."""

import io
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from delegation.hosted import frontmatter, passages
from marketplace.lib.errors import Refusal
from marketplace.lib.text import documents
from tests.support.documents import pdf, word

pytestmark = pytest.mark.once
ROWS = "sku: V-1; price: 12,50\n\nsku: V-2; price: 9"
PAGE = "<title>No</title><style>p{}</style><h2>Caf&eacute;</h2><p>One\n <b>two</b><script>no()</script>"


def zipped(content):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("word/document.xml", content)
    return out.getvalue()


READABLE = {
    "a.MD": (lambda: "\ufeff# Café\r\n\r\nOne.\r\n".encode(), "# Café\n\nOne."),
    "comma.csv": (lambda: b'sku,price\r\nV-1,"12,50"\r\n,\r\nV-2,9\r\n', ROWS),
    "excel.csv": (lambda: b"\xef\xbb\xbfsep=;\r\nsku ; price\r\nV-1;12,50\r\nV-2;9", ROWS),
    "titled.csv": (
        lambda: b"Prices, net;\n# By hand\nsku;price\nV-1;12,50\nV-2;9",
        f"Prices, net\n\n# By hand\n\n{ROWS}",
    ),
    "merged.csv": (lambda: b"sku;price;\n;net;gross\nV-1;10;11,90", "sku: V-1; price net: 10; price gross: 11,90"),
    "unnamed.csv": (
        lambda: b"sku;;price\nV-1;red;12\nV-2;blue;9",
        "sku: V-1; red; price: 12\n\nsku: V-2; blue; price: 9",
    ),
    "tabs.csv": (lambda: b"\nsku\tprice\rV-1\t12,50\rV-2\t9", ROWS),
    "a.html": (lambda: f"{PAGE}<table><tr><td>a<td>b</table>".encode(), "# Café\n\nOne two\n\na | b"),
    "a.pdf": (lambda: pdf("One", "", "Three", password=""), "One\f\fThree"),
    "a.docx": (lambda: word("Café", "One.", [("V-1", "9")]), "# Café\n\nOne.\n\nV-1 | 9"),
}
UNREADABLE = {
    "empty.txt": (lambda: b"", "It is empty"),
    "blank.md": (lambda: b" \n", "no text"),
    "notepad.txt": (lambda: "Café".encode("utf-16"), "encoding UTF-8"),
    "windows.csv": (lambda: "Café".encode("cp1252"), "encoding UTF-8"),
    "a.xlsx": (lambda: b"PK", "Save it as Markdown"),
    "long.txt": (lambda: b"x" * (documents.MAX_TEXT_BYTES + 1), "over 8 MiB"),
    "wide.csv": (lambda: b"h" * 100_000 + b"\n1" * 100_000, "over 8 MiB"),
    "huge.pdf": (lambda: b"x" * (documents.MAX_FILE_BYTES + 1), "over 32 MiB"),
    "locked.pdf": (lambda: pdf("One", password="secret"), "encrypted"),
    "scan.pdf": (lambda: pdf(b"0 0 9 9 re f"), "may be a scan"),
    "cut.pdf": (lambda: pdf("One")[:200], "damaged"),
    "bomb.pdf": (lambda: pdf(b" " * 2**24), "inflates"),
    "locked.docx": (lambda: bytes.fromhex("d0cf11e0a1b11ae1"), "encrypted"),
    "cut.docx": (lambda: word("A", "B")[:900], "damaged"),
    "bomb.docx": (lambda: zipped(bytes(2**27 + 1)), "inflates"),
}


@pytest.mark.parametrize("name", READABLE)
def test_a_document_gives_its_text(name):
    make, text = READABLE[name]
    assert documents.text_of(name, make()) == text


@pytest.mark.parametrize("name", UNREADABLE)
def test_one_that_cannot_be_read_is_refused_by_name_with_the_reason(name):
    make, reason = UNREADABLE[name]
    with pytest.raises(Refusal, match=f"^{name} was not loaded.*{reason}"):
        documents.text_of(name, make())


@given(
    st.lists(st.sampled_from(["word ", "Long" * 200, ". ", "\n", "\n\n", "\f", "語" * 300]), max_size=40).map("".join)
)
def test_passages_are_short_and_lose_nothing(text):
    cut = [each for _, each in passages.of(text)]
    assert "".join("".join(cut).split()) == "".join(text.split())
    assert all(0 < len(each) <= passages.SIZE for each in cut)


def test_a_passage_knows_its_page_and_heading():
    assert list(passages.of("Start\f## Returns\nIn 30 days.")) == [
        ("Page 1", "Start"),
        ("Page 2, Returns", "In 30 days."),
    ]


def test_a_skill_file_is_read_as_windows_saves_it_and_a_slip_in_its_header_is_named():
    saved = (
        "\ufeff---\r\nName: refunds\r\ndescription: For refunds\r\nlicense: MIT\r\n---\r\nBe kind.\r\n\r\n---\r\nMore."
    )
    assert frontmatter.skill(saved.encode()) == {
        "name": "refunds",
        "description": "For refunds",
        "instructions": "Be kind.\n\n---\nMore.",
    }
    for content, words in ((b"---\ndescription: Use when: asked\n---\nGo.", "Put quotes"), (b"Go.", "must start with")):
        with pytest.raises(Refusal, match=words):
            frontmatter.skill(content)

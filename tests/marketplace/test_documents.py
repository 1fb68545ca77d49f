"""Every kind of document, as people save it, gives its text or a reason."""

import csv
import io
import re
import zipfile
from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from delegation.hosted import frontmatter, passages
from marketplace.lib.errors import Refusal
from marketplace.lib.text import documents, tables
from marketplace.lib.text.readers import xlsx
from marketplace.lib.text.readers.base import Reading
from tests.support.documents import pdf, pdf_table, word, word_with, workbook

pytestmark = pytest.mark.once
ROWS = "| sku | price |\n| V-1 | 12,50 |\n| V-2 | 9 |"
PAGE = "<title>No</title><style>p{}</style><h2>Caf&eacute;</h2><p>One\n <b>two</b><script>no()</script>"


def zipped(content):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("word/document.xml", content)
    return out.getvalue()


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(*pieces):
    return f"<w:p>{''.join(pieces)}</w:p>"


def inserted(text):
    return f'<w:ins w:id="1" w:author="A">{run(text)}</w:ins>'


def content_control(inside):
    return f"<w:sdt><w:sdtPr/><w:sdtContent>{inside}</w:sdtContent></w:sdt>"


def text_box(text):
    box = f"<w:txbxContent>{paragraph(run(text))}</w:txbxContent>"
    return f"<w:r><w:pict><v:shape><v:textbox>{box}</v:textbox></v:shape></w:pict></w:r>"


def rewritten(content, old, new):
    source = zipfile.ZipFile(io.BytesIO(content))
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name in source.namelist():
            archive.writestr(name, re.sub(old, new, source.read(name)))
    return out.getvalue()


DELETED = '<w:del w:id="2" w:author="A"><w:r><w:delText>30</w:delText></w:r></w:del>'
NUMBERED = '<w:pPr><w:pStyle w:val="ListNumber"/></w:pPr>'
PRICES = [("sku", "price"), ("V-1", "12,50"), ("V-2", 9)]
TO_STRICT = (
    rb"schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006/(main|relationships)",
    rb"purl.oclc.org/ooxml/\1/\2",
)
READABLE = {
    "a.MD": (lambda: "\ufeff# Café\r\n\r\nOne.\r\n".encode(), "# Café\n\nOne."),
    "comma.csv": (lambda: b'sku,price\r\nV-1,"12,50"\r\nV-2,9\r\n,\r\n', ROWS),
    "excel.csv": (lambda: b"\xef\xbb\xbfsep=;\r\nsku ; price\r\nV-1;12,50\r\nV-2;9", ROWS),
    "titled.csv": (
        lambda: b"Prices, net;\n# By hand\nsku;price\nV-1;12,50\nV-2;9",
        f"| Prices, net |  |\n| # By hand |  |\n{ROWS}",
    ),
    "merged.csv": (
        lambda: b"sku;price;\n;net;gross\nV-1;10;11,90",
        "| sku | price |  |\n|  | net | gross |\n| V-1 | 10 | 11,90 |",
    ),
    "tabs.csv": (lambda: b"\nsku\tprice\rV-1\t12,50\rV-2\t9", ROWS),
    "bars.csv": (lambda: b'a,b\n"1|2","two\nlines"', "| a | b |\n| 1\\|2 | two lines |"),
    "a.html": (lambda: f"{PAGE}<table><tr><td>a<td>b</table>".encode(), "# Café\n\nOne two\n\n| a | b |"),
    "spans.html": (
        lambda: b"<table><tr><th rowspan=2>Vest<td colspan=2>M<td>9<tr><td><s>12</s><td><td>10</table>",
        "| Vest | M | 9 |\n| Vest | ~~12~~ | 10 |",
    ),
    "a.pdf": (lambda: pdf("One", "", "Three", password=""), "One\f\fThree"),
    "a.docx": (lambda: word("Café", "One.", [("V-1", "9")]), "# Café\n\nOne.\n\n| V-1 | 9 |"),
    "tracked changes.docx": (
        lambda: word_with(
            paragraph(run("Sale items are "), inserted("not "), run("refundable. In "), DELETED, inserted("14 days."))
        ),
        "Sale items are not refundable. In 14 days.",
    ),
    "content controls.docx": (
        lambda: word_with(
            paragraph(run("The fee is "), content_control(run("EUR 9.90")), run(" per order."))
            + content_control(paragraph(run("It is due at once.")))
        ),
        "The fee is EUR 9.90 per order.\n\nIt is due at once.",
    ),
    "text box.docx": (
        lambda: word_with(paragraph(run("Prices"), text_box("All exclude VAT")), "Valid in 2027", "No returns"),
        "Prices\n\nAll exclude VAT\n\n# Page header\n\nValid in 2027\n\n# Page footer\n\nNo returns",
    ),
    "numbered.docx": (
        lambda: word_with(paragraph(NUMBERED, run("Pay.")) + paragraph(NUMBERED, run("See clause 1."))),
        "1. Pay.\n\n2. See clause 1.",
    ),
    "a.xlsx": (lambda: workbook(Vests=PRICES, Empty=[], Notes=[["Net"]]), f"# Vests\n\n{ROWS}\n\n# Notes\n\n| Net |"),
    "strict.xlsx": (lambda: rewritten(workbook(Vests=PRICES), *TO_STRICT), f"# Vests\n\n{ROWS}"),
    "line break.xlsx": (lambda: rewritten(workbook(A=[["a~b"]]), b"a~b", b"a_x000D_\nb"), "# A\n\n| a b |"),
}
UNREADABLE = {
    "empty.txt": (lambda: b"", "It is empty"),
    "blank.md": (lambda: b" \n", "no text"),
    "notepad.txt": (lambda: "Café".encode("utf-16"), "encoding UTF-8"),
    "windows.csv": (lambda: "Café".encode("cp1252"), "workbook itself.*“CSV UTF-8”"),
    "open quote.csv": (lambda: b'a,b\n1,"two\n3,4\n', "never closed"),
    "a.xls": (lambda: b"PK", r"Save it as Excel \(.xlsx\)"),
    "a.odt": (lambda: b"PK", r"Save it as Word \(.docx\)"),
    "a.png": (lambda: b"PNG", "Save it as Markdown"),
    "cut.xlsx": (lambda: workbook(Vests=PRICES)[:900], "damaged"),
    "locked.xlsx": (lambda: bytes.fromhex("d0cf11e0a1b11ae1"), "encrypted"),
    "long.txt": (lambda: b"x" * (documents.MAX_TEXT_BYTES + 1), "over 8 MiB"),
    "wide.csv": (lambda: b"h," * 10_000 + b"\n1,2" * 100_000, "over 8 MiB"),
    "huge.pdf": (lambda: b"x" * (documents.MAX_FILE_BYTES + 1), "over 32 MiB"),
    "locked.pdf": (lambda: pdf("One", password="secret"), "encrypted"),
    "scan.pdf": (lambda: pdf(b"0 0 9 9 re f"), "may be a scan"),
    "cut.pdf": (lambda: pdf("One")[:200], "damaged"),
    "spaces.pdf": (lambda: pdf(b" " * 2**24), "no text"),
    "locked.docx": (lambda: bytes.fromhex("d0cf11e0a1b11ae1"), "encrypted"),
    "cut.docx": (lambda: word("A", "B")[:900], "damaged"),
    "bomb.docx": (lambda: zipped(bytes(2**27 + 1)), "inflates"),
}


@pytest.mark.parametrize("name", READABLE)
def test_a_document_gives_its_text(name):
    make, text = READABLE[name]
    assert documents.read(name, make()) == Reading(text, left_out=[])


@pytest.mark.parametrize("name", UNREADABLE)
def test_one_that_cannot_be_read_is_refused_by_name_with_the_reason(name):
    make, reason = UNREADABLE[name]
    with pytest.raises(Refusal, match=f"^{name} was not loaded.*{reason}"):
        documents.read(name, make())


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (0.1 + 0.2, "General", "0.3"),
        (1234.5, '#,##0.00\\ "€"', "1,234.50 €"),
        (12.345, "[$£-809]0.00", "£12.35"),
        (-5, "0.00;(0.00)", "(5.00)"),
        (0, '0.00;-0.00;"free"', "free"),
        (0.195, "0.0%", "19.5%"),
        (742, "00000", "00742"),
        (5551234, "000-0000", "555-1234"),
        (1.5, "# ?/?", "1 1/2"),
        (1_500_000, '0.0,,"M"', "1.5M"),
        (datetime(2027, 1, 31, 8, 5), "dd/mm/yyyy", "2027-01-31"),  # noqa: DTZ001
        (datetime(2027, 1, 31, 8, 5), "m/d/yy h:mm", "2027-01-31 08:05"),  # noqa: DTZ001
        (timedelta(hours=36), "[h]:mm", "36:00"),
        (True, "General", "TRUE"),
    ],
)
def test_a_workbooks_value_is_as_it_is_displayed(value, number_format, shown):
    assert xlsx.read(workbook(A=[[(value, number_format)]])).text == f"# A\n\n| {shown} |"


def test_what_is_not_shown_or_cannot_be_read_is_named_and_stays_out():
    def hide(book):
        book["Costs"].sheet_state = "hidden"
        book["Vests"].column_dimensions["C"].hidden = book["Vests"].row_dimensions[3].hidden = True

    vests = [("sku", "price", "margin"), ("V-1", 12, 4), ("V-0", 3, 1), ("Sum", "=B2+B3")]
    reading = documents.read("a.xlsx", workbook(hide, Vests=vests, Costs=[["secret"]]))
    assert reading.text == "# Vests\n\n| sku | price |\n| V-1 | 12 |\n| Sum |  |"
    assert reading.left_out[:3] == ["the hidden sheet Costs", "1 hidden row", "1 hidden column"]
    assert reading.left_out[3].startswith("1 formula with no stored result")
    picture = "<w:r><w:pict><v:shape><v:imagedata/></v:shape></w:pict></w:r>"
    assert documents.read("a.docx", word_with(paragraph(run("Shown"), run("secret", "<w:vanish/>"), picture))) == (
        Reading("Shown", ["1 picture, chart or embedded file", "1 hidden passage"])
    )
    assert documents.read("a.pdf", pdf("One", b"0 0 9 9 re f")).left_out == ["page 2 (no text, so perhaps scanned)"]


def drawn(*texts):
    """One page, with each text at its left edge and height, in this order."""
    return pdf(" ".join(f"BT /F1 10 Tf {left} {height} Td ({text}) Tj ET" for left, height, text in texts).encode())


def test_a_pdfs_two_columns_of_prose_are_read_one_after_the_other():
    lines = [f"Line {number} of the terms runs on and on" for number in range(12)]
    heights = [800, 785, 770, 740, 725, 710]
    page = drawn(*((50 + 250 * (index // 6), heights[index % 6], line) for index, line in enumerate(lines)))
    assert list(filter(None, documents.read("a.pdf", page).text.split("\n"))) == lines


@pytest.mark.parametrize("offset", [0, 6, 12], ids=["top", "middle", "bottom"])
def test_a_wrapped_cell_that_a_spreadsheet_draws_last_stays_in_its_row(offset):
    heights = {number: 780 - 30 * number for number in range(5)}
    short = [
        (left, height - offset, text)
        for number, height in heights.items()
        for left, text in ((50, f"V-{number}"), (350, f"{number}.50"))
    ]
    wrapped = [
        (120, height - down, text)
        for number, height in heights.items()
        for down, text in ((0, f"Vest {number} with a long and high-"), (12, "visibility stripe"))
    ]
    assert documents.read("a.pdf", drawn(*short, *wrapped)).text.split("\n") == [
        f"| V-{number} | Vest {number} with a long and high-visibility stripe | {number}.50 |" for number in heights
    ]


def test_a_heading_set_left_stands_over_its_numbers_set_right_and_a_pages_header_splits_no_column():
    header = [(40, 800, "1/4/27"), (78, 800, "9:00")]
    heading = [(50, 770, "Article"), (150, 770, "Unit"), (250, 770, "Price"), (220, 755, "List"), (310, 755, "Trade")]
    cells = ((50, "VEST-10{}"), (150, "Pair"), (275, "{}.50"), (365, "{}.90"))
    body = [(left, 740 - 15 * row, text.format(row)) for row in range(9) for left, text in cells]
    rows = [tables.cells_of(each) for each in documents.read("a.pdf", drawn(*header, *heading, *body)).text.split("\n")]
    assert rows[-11:-8] == [
        ["Article", "Unit", "Price", ""],
        ["", "", "List", "Trade"],
        ["VEST-100", "Pair", "0.50", "0.90"],
    ]


def passage_with(words, name, content):
    [found] = [each for _, each in passages.of(documents.read(name, content).text) if words in each]
    return found.split("\n")


def as_csv(rows):
    return "\n".join(",".join(row) for row in rows).encode()


def word_table(rows):
    cells = ("".join(f"<w:tc>{paragraph(run(each))}</w:tc>" for each in row) for row in rows)
    return word_with(f"<w:tbl>{''.join(f'<w:tr>{each}</w:tr>' for each in cells)}</w:tbl>")


FORMS = {"csv": as_csv, "docx": word_table, "pdf": pdf_table, "xlsx": lambda rows: workbook(Prices=rows)}


def products(count, letter="H"):
    return [(f"{letter}-{number}", "Hard hat", f"{number}.50", f"{number}.90") for number in range(count)]


@pytest.mark.parametrize("form", FORMS)
def test_a_late_row_under_a_letterhead_keeps_its_header_and_its_blank_cell(form):
    letterhead = [("Hotel Supplies Ltd", "", "", "Tel 0123 456"), ("Prices", "", "", ""), ("", "", "", "")]
    rows = [*letterhead, ("Code", "Item", "List", "Trade"), *products(65), ("X-1", "Vest", "", "7.25"), *products(4)]
    lines = passage_with("X-1", f"a.{form}", FORMS[form](rows))
    assert lines.index("| Code | Item | List | Trade |") < lines.index("| X-1 | Vest |  | 7.25 |")
    assert "| H-30 | Hard hat | 30.50 | 30.90 |" not in lines


@pytest.mark.parametrize("form", FORMS)
def test_a_row_of_a_second_table_comes_under_that_tables_own_header(form):
    rows = [("Room", "Bed", "Weekday", "Weekend"), *products(50), ("Extras", "Kind", "Price", "Deposit")]
    lines = passage_with("Bike", f"a.{form}", FORMS[form]([*rows, *products(60, "E"), ("Bike", "Hire", "15", "200")]))
    headers = [each for each in lines[: lines.index("| Bike | Hire | 15 | 200 |")] if not re.search(r"\d|^…$", each)]
    assert headers[-1] == "| Extras | Kind | Price | Deposit |"


@pytest.mark.parametrize("form", FORMS)
def test_a_row_keeps_the_category_that_heads_it(form):
    sizes = [(f"S{number}", f"{number}.50", f"{number}.90") for number in range(90)]
    rows = [("Size", "List", "Trade"), ("Gloves", "", ""), *sizes[:5], ("Thermal mitts", "", ""), *sizes[5:]]
    passage = "\n".join(passage_with("S89", f"a.{form}", FORMS[form](rows)))
    assert passage.index("| Size | List | Trade |") < passage.index("Thermal mitts") < passage.index("S89")


@given(st.lists(st.lists(st.text('ab1,;|"\\ ', max_size=30), min_size=3, max_size=3), min_size=1, max_size=120))
def test_every_cell_of_a_table_stays_in_its_column_in_every_passage(rows):
    rows = [["A", "B", "C"], *([f"r{number}", *row[1:]] for number, row in enumerate(rows))]
    csv.writer(out := io.StringIO()).writerows(rows)
    text = documents.read("a.csv", f"sep=,\n{out.getvalue()}".encode()).text
    lines = [line for _, each in passages.of(text) for line in each.split("\n") if line != "…"]
    read = {tuple(cell.replace("\\|", "|") for cell in tables.cells_of(line)) for line in lines}
    assert read == {tuple(" ".join(cell.split()) for cell in row) for row in rows}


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

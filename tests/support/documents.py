"""Documents as other programs write them, made here."""

import io

import docx
import openpyxl
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject


def _named(**entries):
    return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})


def pdf(*pages, password=None):
    """A page is its text, or the bytes of its content stream."""
    writer, out = PdfWriter(), io.BytesIO()
    font = _named(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for content in pages:
        page, stream = writer.add_blank_page(595, 842), DecodedStreamObject()
        if isinstance(content, str):
            lines = " ".join(f"({line}) Tj T*" for line in content.splitlines())
            content = f"BT /F1 10 Tf 12 TL 50 800 Td {lines} ET".encode()
        stream.set_data(content)
        page[NameObject("/Resources")] = _named(Font=_named(F1=font))
        page.replace_contents(stream.flate_encode())
    if password is not None:
        writer.encrypt(password, "the-owners", algorithm="AES-128")
    writer.write(out)
    return out.getvalue()


def word(heading, paragraph, rows=()):
    document, out = docx.Document(), io.BytesIO()
    document.add_heading(heading)
    document.add_paragraph(paragraph)
    table = document.add_table(0, 2)
    for row in rows:
        for cell, text in zip(table.add_row().cells, row, strict=True):
            cell.text = text
    document.save(out)
    return out.getvalue()


def word_with(body, header=None, footer=None):
    """A Word file whose body is this WordprocessingML."""
    document, out = docx.Document(), io.BytesIO()
    spaces = f'{nsdecls("w", "r")} xmlns:v="urn:schemas-microsoft-com:vml"'
    document.element.body[:0] = list(parse_xml(f"<w:body {spaces}>{body}</w:body>"))
    for part, text in ((document.sections[0].header, header), (document.sections[0].footer, footer)):
        if text:
            part.paragraphs[0].text = text
    document.save(out)
    return out.getvalue()


def workbook(change=None, **sheets):
    """Each sheet is its rows. A cell is a value, or a value and its number format."""
    book, out = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row, cells in enumerate(rows, 1):
            for column, cell in enumerate(cells, 1):
                value, number_format = cell if isinstance(cell, tuple) else (cell, None)
                made = sheet.cell(row, column, value)
                made.number_format = number_format or made.number_format
    if change:
        change(book)
    book.save(out)
    return out.getvalue()


def pdf_table(rows, rows_on_a_page=40):
    """Only the cells that have text are drawn, as in any PDF."""
    pages = []
    for start in range(0, len(rows), rows_on_a_page):
        cells = (
            f"BT /F1 10 Tf {50 + 120 * column} {800 - 16 * line} Td ({text}) Tj ET"
            for line, row in enumerate(rows[start : start + rows_on_a_page])
            for column, text in enumerate(row)
            if text
        )
        pages.append(" ".join(cells).encode())
    return pdf(*pages)

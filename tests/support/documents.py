"""Documents as other programs write them, made here."""

import io

import docx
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

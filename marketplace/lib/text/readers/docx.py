"""Reads a Word document as Word shows it with its tracked changes accepted.

mammoth turns it into HTML. It skips whatever it does not know, so the document is first rewritten into what it knows.
"""

import io
import re
import zipfile
from copy import deepcopy
from typing import Any

import lxml.html
import mammoth
from lxml import etree

from marketplace.lib.text.readers import html
from marketplace.lib.text.readers.base import Reading, office_archive
from marketplace.lib.text.readers.word_numbering import Numbering, setting

_PARSER = etree.XMLParser(resolve_entities=False, huge_tree=True)
_STYLES = "p[style-name='Title'] => h1:fresh"
_NOTES = re.compile(r"word/(footnotes|endnotes|comments)\d*\.xml")
_BESIDE_THE_TEXT = {
    "Page header": re.compile(r"word/header\d*\.xml"),
    "Page footer": re.compile(r"word/footer\d*\.xml"),
}
_WRAPPERS = ("fldSimple", "dir", "bdo", "ruby", "rubyBase", "hyperlink")
_OFF = ("0", "false", "off")


def read(content: bytes) -> Reading:
    archive = office_archive(content, "Word", ".docx")
    names = archive.namelist()

    def parsed(name: str) -> Any:
        return etree.fromstring(archive.read(name) if name in names else b"<missing/>", _PARSER)

    links = {
        each.get("Type").rpartition("/")[2]: each.get("Target")
        for each in parsed("_rels/.rels").iter("{*}Relationship")
    }
    main_name = links["officeDocument"].lstrip("/")
    parts = {name: parsed(name) for name in names if name == main_name or _NOTES.fullmatch(name)}
    body = parts[main_name].find("{*}body")
    rewriter = _Rewriter(etree.QName(body).namespace, parsed("word/styles.xml"), parsed("word/numbering.xml"))
    for title, pattern in _BESIDE_THE_TEXT.items():
        rewriter.append(body, title, [parsed(name) for name in names if pattern.fullmatch(name)])
    for name in (each for each in names if re.fullmatch(r"word/diagrams/data\d*\.xml", each)):
        words = ("".join(each.itertext("{*}t", with_tail=False)) for each in parsed(name).iter("{*}p"))
        body.extend(rewriter.paragraph(each) for each in words if each)
    for part in parts.values():
        rewriter.rewrite(part)
    with zipfile.ZipFile(rewritten := io.BytesIO(), "w") as copy:
        for name in (each for each in names if each.endswith((".xml", ".rels"))):
            copy.writestr(name, etree.tostring(parts[name]) if name in parts else archive.read(name))
    converted = mammoth.convert_to_html(rewritten, style_map=_STYLES, include_embedded_style_map=False)
    page = lxml.html.document_fromstring(f"<html><body>{converted.value}</body></html>")
    for back_link in page.xpath("//a[starts-with(@href, '#footnote-ref') or starts-with(@href, '#endnote-ref')]"):
        back_link.drop_tree()
    reading = html.Page().read(page)
    reading.leave_out(rewriter.pictures, "picture, chart or embedded file", "pictures, charts or embedded files")
    reading.leave_out(rewriter.hidden, "hidden passage", "hidden passages")
    reading.leave_out(len(parsed("word/comments.xml").findall("{*}comment")), "comment", "comments")
    return reading


def _is_on(element: Any) -> bool:
    return element is not None and setting(element) not in _OFF


class _Rewriter:
    def __init__(self, namespace: str | None, styles: Any, numbering: Any) -> None:
        self.pictures = self.hidden = 0
        self._prefix, self._numbering = f"{{{namespace}}}", Numbering(numbering, styles)
        self._hidden_styles = {
            setting(each, "styleId") for each in styles.iter("{*}style") if _is_on(each.find("{*}rPr/{*}vanish"))
        }

    def _new(self, name: str, *children: Any) -> Any:
        element = etree.Element(self._prefix + name)
        element.extend(children)
        return element

    def _all(self, root: Any, *names: str) -> list[Any]:
        return list(root.iter(*(self._prefix + each for each in names)))

    def _run(self, text: str) -> Any:
        (words := self._new("t")).text = text
        return self._new("r", words)

    def paragraph(self, text: str) -> Any:
        return self._new("p", self._run(text))

    def append(self, body: Any, title: str, parts: list[Any]) -> None:
        """Adds each different header or footer to the end of the text, under that title."""
        for text, part in {"".join(each.itertext("{*}t", with_tail=False)): each for each in parts}.items():
            if text.strip():
                style = self._new("pStyle")
                style.set(f"{self._prefix}val", "Heading1")
                body.append(self._new("p", self._new("pPr", style), self._run(title)))
            body.extend(deepcopy(each) for each in part)

    def rewrite(self, part: Any) -> None:
        self._drop_what_is_not_shown(part)
        for picture in self._all(part, "drawing", "pict", "object", "altChunk"):
            self._keep_only_words(picture)
        for formula in list(part.iter("{*}oMath")):
            formula.addprevious(self._run(" ".join(formula.itertext("{*}t", with_tail=False))))
        for formulas in list(part.iter("{*}oMathPara")):
            formulas.tag = self._prefix + "smartTag"
        for wrapper in self._all(part, *_WRAPPERS):
            wrapper.tag = self._prefix + "smartTag"  # mammoth reads what is inside one of these.
        for tab in self._all(part, "ptab", "cr"):
            tab.tag = self._prefix + "tab"
        for strike in self._all(part, "dstrike"):
            strike.tag = self._prefix + "strike"
        for page_break in self._all(part, "br"):
            page_break.attrib.clear()  # mammoth would join the words on both sides of a page break.
        for row in self._all(part, "tr"):
            self._fill_skipped_cells(row)
        for paragraph in self._all(part, "p"):
            if label := self._numbering.label_of(paragraph):
                paragraph.insert(0, self._run(f"{label} "))
        etree.strip_elements(part, f"{self._prefix}numPr", with_tail=False)
        for style in self._all(part, "pStyle"):
            if self._numbering.is_list_style(setting(style)):
                style.getparent().remove(style)

    def _drop_what_is_not_shown(self, part: Any) -> None:
        for choices in list(part.iter("{*}AlternateContent")):  # Each child says the same for another version of Word.
            choices.tag = self._prefix + "smartTag"
            choices[:] = list(choices[0]) if len(choices) else []
        for run in self._all(part, "r"):
            own, styles = run.find("{*}rPr/{*}vanish"), run.findall("{*}rPr/{*}rStyle")
            styles += run.getparent().findall("{*}pPr/{*}pStyle")
            if _is_on(own) or (own is None and any(setting(each) in self._hidden_styles for each in styles)):
                self.hidden += run.find("{*}t") is not None
                run.getparent().remove(run)

    def _keep_only_words(self, picture: Any) -> None:
        """Puts a drawing's text boxes, or its description, in its place."""
        if picture.getparent() is None:
            return
        boxes = [each for each in self._all(picture, "txbxContent") if _outer_drawing(each) is picture]
        self.pictures += not boxes or any(True for _ in picture.iter("{*}blip", "{*}imagedata", "{*}chart"))
        words = [each.get("string") for each in picture.iter("{*}textpath")]
        words += [f"[Picture: {each.get('descr')}]" for each in picture.iter("{*}docPr") if each.get("descr")]
        picture.tag = self._prefix + "pict"
        picture[:] = [*boxes, *(self.paragraph(each) for each in words if each)]

    def _fill_skipped_cells(self, row: Any) -> None:
        """A row can start in a later column without having cells before that."""
        for skipped in row.findall("{*}trPr/{*}gridBefore"):
            for _ in range(min(int(setting(skipped)), 100)):
                row.insert(0, self._new("tc", self._new("p")))


def _outer_drawing(box: Any) -> Any:
    return next(box.iterancestors("{*}drawing", "{*}pict", "{*}object"))

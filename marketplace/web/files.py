"""Files in calls and questions. Their names, types and contents are a stranger's, so none is opened as a page."""

import base64
import re
from dataclasses import dataclass
from typing import Any

from django import forms
from django.conf import settings
from django.http import HttpResponse
from django.template.defaultfilters import filesizeformat
from django.utils.http import content_disposition_header

from drivethru.protocol.parts import file_name, standard_base64
from marketplace.lib.errors import Refusal, not_found
from marketplace.lib.text import links

_PHOTOS = ("image/png", "image/jpeg", "image/webp", "image/gif")


@dataclass(frozen=True)
class Attachment:
    name: str
    href: str
    """Empty if the file was given by a URL that is not fit to link to."""
    size: int | None
    """None if it is kept elsewhere."""
    url: str = ""
    is_photo: bool = False
    """A page may show it in an `img` element, where it can run no script whatever it really holds."""

    @property
    def place(self) -> str:
        """For a file that cannot be linked to: its address, if that names a store such as `gs://bucket`."""
        return self.url[:200] if re.match(r"(?!javascript)[a-z0-9+.-]+://", self.url) else "Not a web address"


def attachments(files: list[dict[str, Any]], path: str) -> list[Attachment]:
    """`path` is where they are downloaded, each under its number."""
    found = []
    for index, file in enumerate(files):
        name = file_name(file["name"])
        if "base64" in file:
            size, is_photo = len(file["base64"].rstrip("=")) * 3 // 4, file.get("media_type") in _PHOTOS
            found.append(Attachment(name, f"{path}{index}/", size, is_photo=is_photo))
            continue
        try:
            found.append(Attachment(name, links.clean_url(file["url"]), None, file["url"]))
        except Refusal:
            found.append(Attachment(name, "", None, file["url"]))
    return found


class _ManyFiles(forms.FileInput):
    allow_multiple_selected = True


class UploadsField(forms.Field):
    """It cleans to files as a request has them, in base64."""

    widget = _ManyFiles

    def clean(self, value: Any) -> list[dict[str, str]]:
        uploads, most = value or [], settings.MAX_REQUEST_BYTES * 3 // 4  # As much as fits in base64 over REST.
        if self.required and not uploads:
            raise forms.ValidationError("Attach a file.")
        if sum(each.size for each in uploads) > most:
            raise forms.ValidationError(f"Files can be {filesizeformat(most)} in all. Send smaller ones.")
        return [
            {
                "name": each.name,
                "media_type": each.content_type or "application/octet-stream",
                "base64": base64.b64encode(each.read()).decode(),
            }
            for each in uploads
        ]


def download(files: list[dict[str, Any]], index: int) -> HttpResponse:
    if index >= len(files):
        raise not_found("file")
    file = files[index]
    if "base64" not in file:
        raise Refusal("not_found", "That file was given as a link, which we never fetch. The call's page shows it.")
    try:
        content = base64.b64decode(standard_base64(file["base64"]))
    except ValueError:
        raise Refusal("not_found", "That file arrived damaged: its content is not valid base64.") from None
    headers = {
        "Content-Disposition": content_disposition_header(True, file_name(file["name"])),
        "Content-Security-Policy": "default-src 'none'; sandbox",
    }
    return HttpResponse(content, content_type="application/octet-stream", headers=headers)

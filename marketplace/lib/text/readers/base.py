"""What all the readers share."""

import io
import zipfile
from dataclasses import dataclass, field

INFLATES = "It inflates to more than can be read. Split it."
_MOST_INFLATED = 128 * 2**20
_OLD_OFFICE = bytes.fromhex("d0cf11e0")


class Unreadable(Exception):
    """Its message says why the file cannot be read, and what to do."""


@dataclass
class Reading:
    text: str = ""
    left_out: list[str] = field(default_factory=list)
    """What the file has and the text lacks, such as "2 pictures"."""

    def leave_out(self, count: int, one: str, many: str) -> None:
        if count:
            self.left_out.append(f"{count:,} {one if count == 1 else many}")


def office_archive(content: bytes, program: str, ending: str) -> zipfile.ZipFile:
    if content.startswith(_OLD_OFFICE):
        raise Unreadable(f"It is encrypted, or in {program}'s older format. Save it as {ending}, without a password.")
    archive = zipfile.ZipFile(io.BytesIO(content))
    if sum(each.file_size for each in archive.infolist()) > _MOST_INFLATED:
        raise Unreadable(INFLATES)
    return archive

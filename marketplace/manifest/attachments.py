"""Reading the documents and skills that an agent's entry names, before any transaction is opened."""

from dataclasses import dataclass, field
from pathlib import Path

from delegation.hosted import headers, knowledge
from delegation.hosted.knowledge import Content
from marketplace.lib import documents, validation
from marketplace.lib.errors import Refusal
from marketplace.manifest.problems import Location, Problem
from marketplace.manifest.spec import AgentSpec, KnowledgeSpec, SkillSpec


@dataclass
class Attachments:
    contents: dict[str, Content | None] = field(default_factory=dict)
    """By the name of each document that is to be saved. None keeps the stored text."""
    problems: list[Problem] = field(default_factory=list)
    refused: list[Problem] = field(default_factory=list)
    """Files that are there but cannot be read as documents. They keep nothing else from being applied."""


def read(spec: AgentSpec, at: Location, folder: Path | None, stored: dict[str, str]) -> Attachments:
    """Fills in each entry that has a `file`, which is relative to `folder`. With no folder, it reads no file.

    `stored` has the digest of the file that each known document came from.
    """
    found = Attachments()
    for key, entries in (("skills", spec.skills or []), ("knowledge", spec.knowledge or [])):
        for index, entry in enumerate(entries):
            try:
                if entry.file and folder is None:
                    raise Refusal("forbidden", "Only the command line can read a file. Give its content instead.")
                content = documents.content_of(folder / entry.file) if folder and entry.file else None
                if isinstance(entry, KnowledgeSpec):
                    _read_document(found, entry, (*at, key, index), content, stored)
                elif isinstance(entry, SkillSpec) and content is not None and spec.skills:
                    spec.skills[index] = _skill(entry, content)
            except Refusal as refusal:
                found.problems.append(Problem((*at, key, index), refusal.detail, refusal.code))
        names = [each.name for each in entries]
        twice = (index for index, name in enumerate(names) if name and name in names[:index])
        found.problems += [Problem((*at, key, index), f"'{names[index]}' is listed twice.") for index in twice]
    return found


def _skill(entry: SkillSpec, content: bytes) -> SkillSpec:
    """What the manifest says wins over the file's header."""
    path, given = Path(entry.file or ""), entry.model_dump(exclude_unset=True, exclude_none=True, exclude={"file"})
    name = path.parent.name if path.stem.upper() == "SKILL" else path.stem
    return validation.parse(SkillSpec, {"name": name} | headers.skill(content) | given)


def _read_document(
    found: Attachments, entry: KnowledgeSpec, at: Location, content: bytes | None, stored: dict[str, str]
) -> None:
    path = Path(entry.file or "")
    name = entry.name = entry.name or knowledge.clean_name(path.stem)
    if content is None:
        found.contents[name] = None if entry.text is None else knowledge.from_text(name, entry.text)
    elif stored.get(name) == knowledge.digest(content):
        found.contents[name] = None
    else:
        try:
            found.contents[name] = knowledge.from_file(name, path.name, content)
        except Refusal as refusal:
            found.refused.append(Problem(at, refusal.detail))
            if name in stored and entry.audience == "organization":  # Closing the stored version must not wait.
                found.contents[name] = None

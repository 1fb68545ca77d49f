"""An organization as a folder: `organization.yaml`, and a folder for each agent."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from accounts.parts.problems import Invalid, Location, Problem
from delegation.hosted import frontmatter
from drivethru import kinds
from marketplace.lib.errors import Refusal
from marketplace.lib.text import documents
from marketplace.lib.validation.parsing import suggestion
from marketplace.manifest.files import Document

ORGANIZATION = "organization.yaml"
_OF_AN_AGENT = ("agent.yaml", "instructions.md", "playbook.md", "knowledge", "skills", "subagents")
_OWN: Location = ("organizations", 0)


def is_stray(path: Path) -> bool:
    """Whether this is a file that editors and systems leave behind."""
    name = path.name
    return (
        name.startswith((".", "~", "#", "__"))
        or name.endswith(("~", ".swp", ".tmp"))
        or name in ("Thumbs.db", "desktop.ini")
    )


def _inside(folder: Path) -> list[Path]:
    return sorted(each for each in folder.iterdir() if not is_stray(each)) if folder.is_dir() else []


def _files_under(folder: Path) -> Iterator[Path]:
    for each in _inside(folder):
        yield from _files_under(each) if each.is_dir() and not each.is_symlink() else [each]


class Folder:
    """A folder of agents. Like a `Document`, it gives the data of a manifest, here with one organization."""

    def __init__(self, path: Path, environment: Mapping[str, str]) -> None:
        self.path, self._environment = path, environment
        self.problems: list[Problem] = []
        self.hidden: set[str] = set()
        self._origins: dict[Location, Document | Path] = {}
        if not (path / ORGANIZATION).is_file():
            raise Invalid([Problem((), f"It has no {ORGANIZATION}. Make one that says: slug: YOUR-ORGANIZATION")])
        own = self._yaml(path / ORGANIZATION, _OWN)
        if "agents" in own:
            self.problems.append(Problem((*_OWN, "agents"), "Give each agent a folder of its own instead."))
        folders = [each for each in _inside(path) if each.is_dir() and self._is_agent(each)]
        agents = [self._agent(each, (*_OWN, "agents", index)) for index, each in enumerate(folders)]
        self.data = {"organizations": [own | {"agents": agents}]}

    def describe(self, problem: Problem) -> str:
        for length in range(len(problem.location), 0, -1):
            if origin := self._origins.get(problem.location[:length]):
                inner = Problem(problem.location[length:], problem.text)
                return origin.describe(inner) if isinstance(origin, Document) else f"{origin}: {inner}"
        return problem.text

    def _is_agent(self, folder: Path) -> bool:
        return any(each.stem.lower() in (Path(name).stem for name in _OF_AN_AGENT) for each in _inside(folder))

    def _yaml(self, path: Path, at: Location) -> dict[str, Any]:
        self._origins[at] = path
        try:
            document = self._origins[at] = Document(path, self._environment, may_be_empty=True)
        except Invalid as invalid:
            raise Invalid(
                [Problem((), f"{path.relative_to(self.path)}: {each}") for each in invalid.problems]
            ) from None
        self.hidden |= document.hidden
        self.problems += [Problem((*at, *each.location), each.text) for each in document.problems]
        if not isinstance(document.data, dict):
            self.problems.append(Problem(at, "This must be a mapping of keys to values."))
            return {}
        return document.data

    def _read(self, path: Path, at: Location, parse: Callable[[bytes], Any]) -> Any:
        self._origins[at] = path
        try:
            return parse(documents.content_of(path))
        except Refusal as refusal:
            self.problems.append(Problem(at, refusal.detail))
            return None

    def _agent(self, folder: Path, at: Location) -> dict[str, Any]:
        self._origins[at] = folder
        agent = self._yaml(folder / "agent.yaml", at) if (folder / "agent.yaml").exists() else {}
        self._note_misspelt(folder)
        if str(agent.setdefault("slug", folder.name)).strip().lower() != folder.name.lower():
            self.problems.append(Problem((*at, "slug"), "An agent's slug is its folder's name. Leave this key out."))
        for key in (each for each in ("instructions", "playbook") if (folder / f"{each}.md").exists()):
            if key in agent:
                self.problems.append(Problem(at, f"It has {key} both here and in {key}.md. Keep one."))
            agent[key] = self._read(folder / f"{key}.md", (*at, key), documents.decoded)
        for key in ("knowledge", "skills", "subagents", *(each.key for each in kinds.servers())):
            for entry in agent[key] if isinstance(agent.get(key), list) else ():
                if isinstance(entry, dict) and isinstance(entry.get("file"), str):
                    entry["file"] = str((folder / entry["file"]).resolve())
        self._add(agent, at, "knowledge", self._documents(folder / "knowledge"), audience="organization")
        self._add(agent, at, "skills", self._skills(folder / "skills"), audience="organization")
        self._add(agent, at, "subagents", self._subagents(folder / "subagents"), tools=None)
        return agent

    def _note_misspelt(self, folder: Path) -> None:
        """Reports a file that is almost named right, which would otherwise be ignored without a word."""
        stems = {Path(name).stem.removesuffix("s") for name in _OF_AN_AGENT}
        for each in _inside(folder):
            is_near = each.name.lower().partition(".")[0].removesuffix("s") in stems
            if (
                is_near
                and each.name not in _OF_AN_AGENT
                and each.suffix.lower() in ("", ".md", ".txt", ".yml", ".yaml")
            ):
                self.problems.append(Problem((), f"{each}: This is not read.{suggestion(each.name, _OF_AN_AGENT)}"))

    def _documents(self, folder: Path) -> list[tuple[Path, dict[str, Any]]]:
        """The knowledge files. Each is named after its file, with the ending only where two names would clash."""
        files = {each: each.relative_to(folder) for each in _files_under(folder)}
        stems = Counter(each.with_suffix("") for each in files.values())
        names = {path: own if stems[own.with_suffix("")] > 1 else own.with_suffix("") for path, own in files.items()}
        return [(path, {"name": name.as_posix(), "file": str(path.resolve())}) for path, name in names.items()]

    def _parsed(self, files: dict[Path, str], parse: Callable[[bytes], Any]) -> list[tuple[Path, dict[str, Any]]]:
        found = []
        for path, name in files.items():
            try:
                found.append((path, {"name": name} | parse(documents.content_of(path))))
            except Refusal as refusal:
                self.problems.append(Problem((), f"{path}: {refusal.detail}"))
        return found

    def _skills(self, folder: Path) -> list[tuple[Path, dict[str, Any]]]:
        files = {}
        for each in _inside(folder):
            if found := next((file for file in _inside(each) if file.name.lower() == "skill.md"), None):
                files[found] = each.name
            elif each.is_file() or _inside(each):
                self.problems.append(Problem((), f"{each}: A skill is a file named skills/NAME/SKILL.md."))
        return self._parsed(files, frontmatter.skill)

    def _subagents(self, folder: Path) -> list[tuple[Path, dict[str, Any]]]:
        for each in (each for each in _inside(folder) if each.suffix.lower() != ".md"):
            self.problems.append(Problem((), f"{each}: A subagent is a file named subagents/NAME.md."))
        return self._parsed(
            {each: each.stem for each in _inside(folder) if each.suffix.lower() == ".md"}, frontmatter.subagent
        )

    def _add(
        self, agent: dict[str, Any], at: Location, key: str, found: list[tuple[Path, dict[str, Any]]], **defaults: Any
    ) -> None:
        """Joins files to the entries of `agent.yaml` that name them. A folder says all, so a default is stated."""
        entries = agent.get(key) or []
        if not isinstance(entries, list) or not all(isinstance(each, dict) for each in entries):
            return  # Validation says what is wrong with it.
        written = list(entries)
        for path, entry in found:
            if any(each.get("file") == str(path.resolve()) for each in written):
                continue
            names = (str(entry["name"]).lower(), path.name.lower())
            if stated := next((each for each in written if str(each.get("name")).strip().lower() in names), None):
                stated.update(entry | {name: value for name, value in stated.items() if name != "name"})
            else:
                self._origins[(*at, key, len(entries))] = path
                entries.append(entry)
        for index, entry in enumerate(entries):
            if not {"file", "text", "instructions"} & entry.keys():
                self.problems.append(Problem((*at, key, index), f"No file in {key}/ is named {entry.get('name')}."))
            if not (key == "skills" and "file" in entry):  # Its header may state the audience.
                entry.update(defaults | entry)
        agent[key] = entries

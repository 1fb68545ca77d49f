"""A manifest as a YAML file: its values, the line of each, and `${NAME}`."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from accounts.parts.problems import Invalid, Location, Problem
from marketplace.lib.errors import Refusal
from marketplace.lib.text import links

MAX_BYTES = 16 * 2**20
_TOO_DEEP = "The file nests too deeply, or its aliases expand to too much."
_MAX_VALUES = 1_000_000
_MAX_DEPTH = 64
_VARIABLE = re.compile(r"\$(\$?)\{([^{}]{0,200})\}")
_NAME = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)(?::-(.*))?", re.DOTALL)
_BEFORE_A_VALUE = re.compile(r"^[ \xa0-]{0,200}(?:[\w.-]{1,100}:(?:[ \xa0]+|$)|-[ \xa0]+)", re.MULTILINE)
_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    """Scalars as YAML 1.2 reads them, so that `no`, `0042` and `12:30` stay as they were typed."""

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def compose_mapping_node(self, anchor: Any) -> Any:
        """Keeps the entries as they were written, since merging `<<` into a mapping changes it."""
        node: Any = super().compose_mapping_node(anchor)
        node.written = list(node.value)
        return node


class _Decimal(float):
    """A number that is still its own text where text is wanted: the reference 4711.10 is not 4711.1."""

    text: str

    def __str__(self) -> str:
        return self.text


for _kind, _pattern in {
    "bool": r"true|True|TRUE|false|False|FALSE",
    "null": r"~|null|Null|NULL|",
    "int": r"-?(0|[1-9][0-9]*)",
    "float": r"-?(0|[1-9][0-9]*)\.[0-9]+([eE][-+][0-9]+)?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(_TAG + _kind, re.compile(f"^(?:{_pattern})$"), None)


class Document:
    def __init__(self, path: Path, environment: Mapping[str, str], *, may_be_empty: bool = False) -> None:
        self.path, self._environment = path, environment
        self._lines: dict[Location, int] = {}
        self.problems: list[Problem] = []
        self.hidden: set[str] = set()
        """The values that came from the environment, which count as secrets."""
        try:
            with path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
            if len(content) > MAX_BYTES:
                raise Invalid([Problem((), f"The file is over {MAX_BYTES:,} bytes. Split it.")])
            self._loader = _Loader(content)
            # Text that was copied from a web page has no-break spaces where YAML takes only plain ones.
            self._loader.buffer = _BEFORE_A_VALUE.sub(lambda each: each[0].replace("\xa0", " "), self._loader.buffer)
            node = self._only_document()
            if node is None and not may_be_empty:
                raise Invalid([Problem((), "The file is empty.")])
            self.data = {} if node is None else self._value(node, ())
        except OSError as error:
            raise Invalid([Problem((), f"The file cannot be read: {error.strerror}.")]) from None
        except yaml.MarkedYAMLError as error:
            where = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
            raise Invalid([Problem((), f"{where}This is not valid YAML: {error.problem}.")]) from None
        except RecursionError:
            raise Invalid([Problem((), _TOO_DEEP)]) from None
        except (yaml.YAMLError, ValueError):
            raise Invalid([Problem((), "This is not readable as YAML. Save it as UTF-8 text.")]) from None

    def _only_document(self) -> Any:
        nodes: list[Any] = []
        while self._loader.check_node():
            nodes += [each for each in [self._loader.get_node()] if each and each.tag != _TAG + "null"]
        if nodes[1:]:
            words = f"line {nodes[1].start_mark.line + 1}: A second document begins here. Join it to the first."
            raise Invalid([Problem((), words)])
        return nodes[0] if nodes else None

    def _value(self, node: yaml.Node, at: Location) -> Any:
        self._lines.setdefault(at, node.start_mark.line + 1)
        if len(self._lines) > _MAX_VALUES or len(at) > _MAX_DEPTH:
            raise Invalid([Problem((), _TOO_DEEP)])
        if isinstance(node, yaml.SequenceNode):
            return [self._value(each, (*at, index)) for index, each in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in vars(node)["written"]:
                if node.flow_style and str(key.value)[:1].isdigit() and value.tag == _TAG + "null" and not value.value:
                    words = "Inside { }, a comma ends a value. Write the number with no comma, such as 1200 or 12.5."
                    self.problems.append(Problem((*at, str(key.value)), words))
                self._lines[(*at, str(key.value))] = key.start_mark.line + 1
                if str(key.value) in seen:
                    self.problems.append(Problem((*at, str(key.value)), "This key is given twice."))
                seen.add(str(key.value))
            self._loader.flatten_mapping(node)
            return {str(key.value): self._value(each, (*at, str(key.value))) for key, each in node.value}
        try:
            value = self._loader.construct_object(node)
        except (KeyError, ValueError, AttributeError):
            self.problems.append(Problem(at, f"'{node.value[:50]}' is not a value of the type that its tag names."))
            return None
        if isinstance(value, float):
            value = _Decimal(value)
            value.text = node.value
        return _VARIABLE.sub(lambda match: self._variable(match, at), value) if isinstance(value, str) else value

    def _variable(self, match: re.Match[str], at: Location) -> str:
        if match[1]:
            return match[0][1:]
        if not (named := _NAME.fullmatch(match[2])):
            words = "Write ${NAME} or ${NAME:-default}, or start it with $$ to keep it as text."
            self.problems.append(Problem(at, f"{match[0]} is not a variable. {words}"))
        elif value := self._environment.get(named[1], "").strip():
            with suppress(Refusal):
                value = links.clean_url(value)
            self.hidden.add(value)
            return self._environment[named[1]]
        elif named[2] is not None:
            return named[2]
        else:
            how = "empty" if named[1] in self._environment else "not set"
            self.problems.append(Problem(at, f"The environment variable {named[1]} is {how}."))
        return match[0]

    def describe(self, problem: Problem) -> str:
        nearest = (problem.location[:length] for length in range(len(problem.location), -1, -1))
        line = next((self._lines[each] for each in nearest if each in self._lines), 1)
        return f"{self.path}:{line}: {problem}"


def dump(manifest: dict[str, Any]) -> str:
    """Writes a manifest as YAML. It escapes `${`, so that text typed on the site never reads the environment when
    applied.
    """

    def escaped(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: escaped(each) for key, each in value.items()}
        if isinstance(value, list):
            return [escaped(each) for each in value]
        return _VARIABLE.sub(lambda match: f"${match[0]}", value) if isinstance(value, str) else value

    return yaml.dump(escaped(manifest), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        # Unquoted, Unicode's own line breaks would read back as spaces.
        return super().represent_scalar(tag, value, style if str(value).isprintable() else '"')

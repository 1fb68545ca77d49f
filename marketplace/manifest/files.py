"""A manifest as a YAML file: its values, the line of each, and `${NAME}`."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from marketplace.manifest.problems import Invalid, Location, Problem

MAX_BYTES = 16 * 2**20
_MAX_VALUES = 1_000_000
_MAX_DEPTH = 64
_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*)\}")
_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    """Scalars as YAML 1.2 reads them, so that `no`, `0042` and `12:30` stay as they were typed."""

    yaml_implicit_resolvers: dict[Any, Any] = {}


for _kind, _pattern in {
    "bool": r"true|True|TRUE|false|False|FALSE",
    "null": r"~|null|Null|NULL|",
    "int": r"-?(0|[1-9][0-9]*)",
    "float": r"-?(0|[1-9][0-9]*)\.[0-9]+([eE][-+][0-9]+)?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(_TAG + _kind, re.compile(f"^(?:{_pattern})$"), None)


class Document:
    def __init__(self, path: Path, environment: Mapping[str, str]) -> None:
        self.path, self._environment = path, environment
        self._lines: dict[Location, int] = {}
        self.problems: list[Problem] = []
        try:
            with path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
            if len(content) > MAX_BYTES:
                raise Invalid([Problem((), f"The file is over {MAX_BYTES:,} bytes. Split it.")])
            self._loader = _Loader(content)
            node = self._loader.get_single_node()
            self.data = self._value(node, ()) if node else None
        except OSError as error:
            raise Invalid([Problem((), f"The file cannot be read: {error.strerror}.")]) from None
        except yaml.MarkedYAMLError as error:
            where = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
            raise Invalid([Problem((), f"{where}This is not valid YAML: {error.problem}.")]) from None
        except (yaml.YAMLError, RecursionError, ValueError):
            raise Invalid([Problem((), "This is not readable as YAML. Save it as UTF-8 text.")]) from None

    def _value(self, node: yaml.Node, at: Location) -> Any:
        self._lines.setdefault(at, node.start_mark.line + 1)
        if len(self._lines) > _MAX_VALUES or len(at) > _MAX_DEPTH:
            raise Invalid([Problem((), "The file nests too deeply, or its aliases expand to too much.")])
        if isinstance(node, yaml.SequenceNode):
            return [self._value(each, (*at, index)) for index, each in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            seen = set()
            for key, _ in node.value:
                self._lines[(*at, str(key.value))] = key.start_mark.line + 1
                if str(key.value) in seen:
                    self.problems.append(Problem((*at, str(key.value)), "This key is given twice."))
                seen.add(str(key.value))
            self._loader.flatten_mapping(node)
            return {str(key.value): self._value(each, (*at, str(key.value))) for key, each in node.value}
        value = self._loader.construct_object(node)
        return _VARIABLE.sub(lambda match: self._variable(match, at), value) if isinstance(value, str) else value

    def _variable(self, match: re.Match[str], at: Location) -> str:
        if match[1]:
            return match[0][1:]
        if match[2] not in self._environment:
            self.problems.append(Problem(at, f"The environment variable {match[2]} is not set."))
        return self._environment.get(match[2], match[0])

    def describe(self, problem: Problem) -> str:
        nearest = (problem.location[:length] for length in range(len(problem.location), -1, -1))
        line = next((self._lines[each] for each in nearest if each in self._lines), 1)
        return f"{self.path}:{line}: {problem}"


def dump(manifest: dict[str, Any]) -> str:
    """Text that somebody typed on the site must not read the environment when this is applied again."""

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

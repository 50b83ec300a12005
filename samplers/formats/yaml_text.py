"""YAML within limits, and where its values stand in the text."""

from collections.abc import Iterator
from typing import Any, cast

import yaml

from samplers.errors import LabError, blaming
from samplers.text_files import MAX_NESTING

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
MAX_YAML_VALUES = 100_000


def parse_yaml(text: str, most_values: int = MAX_YAML_VALUES) -> Any:
    with blaming("This is not valid YAML", yaml.YAMLError, ValueError):
        depth = 0
        for event in yaml.parse(text, _LOADER):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_NESTING:
                raise LabError(f"This is nested more than {MAX_NESTING} levels deep.")
        document = yaml.load(text, _LOADER)
    for count, _ in enumerate(members(document)):  # Aliases can make a small file stand for a vast one.
        if count > most_values:
            raise LabError(f"This YAML stands for more than {most_values:,} values.")
    return document


def members(document: Any) -> Iterator[tuple[Any, Any]]:
    """Every value at any depth, with its key or index."""
    pending = [("", document)]
    while pending:
        yield (member := pending.pop())
        if isinstance(member[1], dict | list):
            pending += reversed(list(member[1].items() if isinstance(member[1], dict) else enumerate(member[1])))  # type: ignore[arg-type]


def root_node(text: str) -> yaml.Node:
    """For text that `parse_yaml` has read as a mapping or a list."""
    return cast(yaml.Node, yaml.compose(text, _LOADER))


def end_of(node: yaml.Node, text: str) -> int:
    """Where a value ends. PyYAML's own mark takes in the blank lines and comments after a block."""
    if isinstance(node, yaml.SequenceNode) and not node.flow_style:
        return end_of(node.value[-1], text)
    return len(text[: node.end_mark.index].rstrip())


def on_one_line(value: Any) -> str:
    style = '"' if isinstance(value, str) else None
    return yaml.safe_dump(value, default_style=style, width=1 << 30, allow_unicode=True).split("\n")[0]

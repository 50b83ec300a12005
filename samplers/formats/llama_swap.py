"""llama-swap's YAML, which holds a llama.cpp command line for each model."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml

from samplers.errors import LabError
from samplers.formats.base import Document, Reading
from samplers.formats.llama_flags import LlamaFlags, with_flags
from samplers.formats.shell_words import words_of
from samplers.formats.text_edits import Edit, with_edits
from samplers.formats.yaml_text import end_of, members, on_one_line, parse_yaml, root_node


def commands_in(document: Any) -> dict[str, str]:
    return {
        str(name): value["cmd"]
        for name, value in members(document)
        if isinstance(value, dict) and isinstance(value.get("cmd"), str)
    }


def _nodes_holding(command: str, node: yaml.Node) -> Iterator[yaml.ScalarNode]:
    if isinstance(node, yaml.CollectionNode):
        for child in node.value:
            yield from _nodes_holding(command, child[1] if isinstance(node, yaml.MappingNode) else child)
    elif isinstance(node, yaml.ScalarNode) and node.value == command:
        yield node


def _words(commands: dict[str, str]) -> dict[str, list[str]]:
    return {name: [word.text for word in words_of(command)] for name, command in commands.items()}


class LlamaSwap(LlamaFlags):
    filename = "config.yaml"
    lines_are_commands = False

    def edit(self, reading: Reading, changes: Document) -> str:
        text, part, before = reading.text, reading.part, reading.document[reading.part]
        command = with_flags(before, changes, self.lines_are_commands)
        for node in _nodes_holding(before, root_node(text)):
            start, end = node.start_mark.index, end_of(node, text)
            body = text.index("\n", start) if node.style in ("|", ">") and before else start + bool(node.style)
            body_end = end - (node.style in ("'", '"'))
            # The lines stay as they are laid out, unless YAML would then read something else into them.
            for in_place in (True, False):
                with suppress(LabError):
                    edit = (
                        Edit(body, body_end, with_flags(text[body:body_end], changes, self.lines_are_commands))
                        if in_place
                        else Edit(start, end, on_one_line(command))
                    )
                    edited = with_edits(text, [edit])
                    after = commands_in(parse_yaml(edited))
                    written = {part: after.get(part, "")}
                    if after == reading.document | written and _words(written) == _words({part: command}):
                        return edited
        raise LabError(f"The cmd of {part} is shared with another model.")

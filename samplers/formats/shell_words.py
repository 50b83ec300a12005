"""Splits a POSIX, cmd or PowerShell command line into words that know their place in the text. It is never run.

shlex gives no positions and knows no Windows shell, and editing a line in place needs both.
"""

import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from samplers.errors import LabError

MAX_COMMAND = 100_000
_CONTINUATION = r"[\\^`][ \t]*\r?\n"
_WINDOWS_SIGNS = re.compile(
    r"""(?<![^\s"'=])(?:[A-Za-z]:|\.\.?)\\(?![nrt]["'\\]|x[0-9a-f]{2})\w|\w\\[\w.-]+\.gguf|\.exe\b|%[A-Za-z_]\w+%"""
    r"|[ \t][\^`][ \t]*\r?\n|@echo ",
    re.I,
)
_EXPANSION = r"\$\((?:[^()]|\([^()]*+\))*+\)|`[^`\n]++`|<[\w./-]++>"  # The last is a blank to fill in.
# Without a shell, or in cmd, `top_k;top_p` is one word.
_ORDINARY = rf"""(?!{_CONTINUATION})(?:[^\s"'\\;&|<>]|;(?=\w))"""
_PIECE = {
    False: re.compile(rf"""'[^']*+'|"(?:\\.|[^"\\])*+"|{_EXPANSION}|(?!{_CONTINUATION})\\.?|{_ORDINARY}""", re.S),
    True: re.compile(rf"""'[^'\n]*+'|"(?:\\"(?=\S)|[^"])*+"|{_EXPANSION}|(?!{_CONTINUATION})[\\']|{_ORDINARY}"""),
}
_BETWEEN_WORDS = re.compile(
    rf"(?P<blank>^[ \t]*(?:@?(?i:rem)(?!\S)|::).*|{_CONTINUATION}|[^\S\n]+|#.*)"
    r"|(?P<newline>\n)|(?P<operator>[\d*]?(?!<[\w./-]+>)[<>]+(?:&\d)?|[;&|])",
    re.M,
)


class Word(NamedTuple):
    text: str  # Without its quotes.
    start: int
    end: int
    follows: str  # "operator" (a pipe, a redirection, `;` or `&`), "newline", or "" within a command.


def is_for_windows(command: str) -> bool:
    return _WINDOWS_SIGNS.search(command) is not None


def _unquoted(piece: str, windows: bool) -> str:
    if len(piece) > 1 and piece[0] == "'":
        return piece[1:-1]
    if piece[0] == '"':
        return re.sub(r'\\(")' if windows else r'\\(["\\$`])', r"\1", piece[1:-1])
    return piece[1] if len(piece) == 2 and piece[0] == "\\" else piece


def words_of(command: str) -> Iterator[Word]:
    if len(command) > MAX_COMMAND:
        raise LabError(f"This command line is too long: the limit is {MAX_COMMAND:,} characters.")
    windows, at, follows = is_for_windows(command), 0, ""
    while at < len(command):
        if between := _BETWEEN_WORDS.match(command, at):
            at = between.end()
            if between.lastgroup != "blank" and follows != "operator":
                follows = str(between.lastgroup)
            continue
        start, pieces = at, []
        while piece := _PIECE[windows].match(command, at):
            pieces.append(_unquoted(piece[0], windows))
            at = piece.end()
        if not pieces:
            raise LabError("This command line cannot be split into words: a quotation is never closed.")
        yield Word("".join(pieces), start, at, follows)
        follows = ""


def quoted(value: str, windows: bool) -> str:
    """One of llama.cpp's arguments, as a word that the shell leaves alone."""
    if not windows or re.fullmatch(r"[\w.+-]+", value):
        return shlex.quote(value)
    # cmd and PowerShell agree on no way to escape these, but llama.cpp reads \xNN itself.
    return '"' + re.sub(r'\\\\|["%!$`“”„]', _as_hex, value) + '"'


def _as_hex(found: re.Match[str]) -> str:
    return "".join(f"\\x{byte:02x}" for byte in found[0][0].encode())

"""Another model's preference between two presets' replies, asked in both orders."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from samplers.analysis.row_sequence import spread
from samplers.errors import LabError
from samplers.preset import Preset
from samplers.runners import Run
from samplers.runners.reroll import Grid, ReplyRequest, Reroll
from samplers.sources.base import Progress
from samplers.sources.prompt import Prompt
from samplers.sources.servers.server import Server
from samplers.sources.spec import SourceSpec
from samplers.tasks.thinking import answer_start, opens_thinking

MOST_PAIRS = 48  # For each rival.
MOST_CHARACTERS = 6000  # Of the end of a prompt.
RULING_TOKENS, THINKING_TOKENS = 64, 2048
QUESTION = """Two replies were written to the same request. Judge which is better: coherent, correct, well written, \
and true to the request. A reply may have been cut short, which is not its fault.

<request>
{}
</request>

<reply_1>
{}
</reply_1>

<reply_2>
{}
</reply_2>

Which reply is better? Answer with the digit 1 or 2, and nothing else."""


class Judgement(NamedTuple):
    """Of one rival against the first preset, in pairs of replies."""

    wins: int
    losses: int
    torn: int  # The judge's choice changed with the order.
    unread: int  # It gave no clear choice.


def open_judge(address: str, model: str) -> Server:
    """Its key has a variable of its own, so that the source's key never goes to another host."""
    from samplers.sources.servers import connect

    if not (spec := SourceSpec(address, model=model)).is_server:
        raise LabError("The judge must be a server's address, such as http://127.0.0.1:8080.")
    return connect(spec, os.environ.get("SAMPLER_LAB_JUDGE_KEY", ""))


def _answer(reroll: Reroll, is_thinking: bool = False) -> str:
    text = reroll.text
    return text[answer_start(text, is_thinking) :]


def _choice(server: Server, ruling: Reroll) -> str:
    answer = _answer(ruling, opens_thinking(server.prompt_end(ruling.request.context)))
    named = re.fullmatch(
        r"\W*(?:reply[ _]?)?([12])(?: is (?:the )?better)?\W*", answer.strip().split("\n")[0], re.IGNORECASE
    )
    return named[1] if named else ""


def judge(server: Server, grid: Grid, requests: Sequence[str], progress: Progress) -> list[Judgement]:
    """For each preset after the first. Each pair of different texts is judged once."""
    greedy, length = Preset(server.engine, {"temperature": 0.0}), RULING_TOKENS + THINKING_TOKENS * server.thinks
    asked: list[tuple[int, ReplyRequest]] = []
    for rival in range(1, len(grid[0][0])):
        every = (
            (text, _answer(row[0]), _answer(row[rival]))
            for text, rows in zip(requests, grid, strict=True)
            for row in rows
        )
        pairs = list(dict.fromkeys(pair for pair in every if pair[1] != pair[2]))
        for request, first, other in (pairs[at] for at in spread(len(pairs), MOST_PAIRS)):
            progress(0, "Asking the judge")
            for order in ((first, other), (other, first)):
                prompt = Prompt(thinking=False).asking(QUESTION.format(request[-MOST_CHARACTERS:], *order))
                asked.append((rival, ReplyRequest(server.encode(prompt), greedy, 1, length)))
    rulings = Run(server, [request for _, request in asked]).complete(
        lambda share, _: progress(share, "Asking the judge")
    )
    choices = [_choice(server, ruling) for ruling in rulings]
    found = Counter((asked[at][0], choices[at] + choices[at + 1]) for at in range(0, len(asked), 2))
    return [
        Judgement(
            found[rival, "21"],
            found[rival, "12"],
            found[rival, "11"] + found[rival, "22"],
            sum(found[rival, partial] for partial in ("", "1", "2")),
        )
        for rival in range(1, len(grid[0][0]))
    ]

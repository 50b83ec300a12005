"""Replies, branches, and draws along a dump."""

from typing import Any

from samplers.data import UNSEEN, Tokens
from samplers.experiments.replies import BranchSpec, Replies, RepliesResult
from samplers.figures.style import visible
from samplers.runners.reroll import Reroll
from samplers.views.verdicts import odds_in_words
from samplers.views.view import Text, View

ON_A_DUMP = (
    "A dump cannot continue a text. This is the recorded one, and brackets hold each seeded draw that differs from it."
)
DRAWS_NOT_TEXT = "A dump cannot continue a text: each token is a separate draw at one row of the recorded text."


def _marked(reroll: Reroll, recorded: Tokens) -> str:
    vocabulary = reroll.vocabulary
    drawn = ["?" if token >= UNSEEN else visible(vocabulary.text(token)) for token in reroll.tokens]
    if not recorded:
        return " ".join(f"[{text}]" for text in drawn)
    columns = zip(vocabulary.texts(recorded), recorded, reroll.tokens, drawn, strict=False)
    return "".join(text if token == draw else f"{text}[{shown}]" for text, token, draw, shown in columns)


def texts_of(replies: Replies, first_prompt: int = 0) -> list[Text]:
    return [
        Text(
            preset,
            reroll.request.seed,
            reroll.tokens,
            reroll.text,
            prompt,
            reroll.finish,
            "" if replies.recorded is None else _marked(reroll, replies.recorded),
        )
        for prompt, rows in enumerate(replies.grid, first_prompt)
        for row in rows
        for preset, reroll in enumerate(row)
        if reroll.whole
    ]


def view(result: RepliesResult) -> View:
    spec, replies = result.spec, result.replies
    if isinstance(spec, BranchSpec):
        start = b"".join(spec.branch.forced.pieces).decode(errors="replace")
        return View(sentences=[f"A branch, made to start with “{start}”."], texts=texts_of(replies, spec.branch.prompt))
    odds = result.odds and odds_in_words(result.odds.gaps[1])
    sentences = [ON_A_DUMP] if replies.recorded is not None else [f"Compared with A, B {odds}."] * bool(odds)
    return View(sentences=sentences, texts=texts_of(replies))


def records(result: RepliesResult) -> list[dict[str, Any]]:
    texts = texts_of(result.replies)
    return [
        {"preset": one.preset, "seed": one.seed, "text": one.marked or one.text, "finish": one.finish} for one in texts
    ]


def as_json(result: RepliesResult) -> dict[str, Any]:
    def one(reroll: Reroll) -> dict[str, Any]:
        tokens = [None if token >= UNSEEN else token for token in reroll.tokens]
        text = None if None in tokens else reroll.text
        return {"seed": reroll.request.seed, "tokens": tokens, "text": text, "finish": reroll.finish}

    rerolls, recorded = result.replies.all, result.replies.recorded
    extra = (
        {} if recorded is None else {"recorded": rerolls[0].vocabulary.decode(recorded), "caveats": [DRAWS_NOT_TEXT]}
    )
    return {"rerolls": [one(reroll) for reroll in rerolls if reroll.finish], **extra}

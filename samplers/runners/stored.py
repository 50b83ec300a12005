"""Finished replies in a form that outlasts the source that wrote them."""

import hashlib

import msgspec

from samplers.runners.reroll import Finish, Pick, Reroll, Task
from samplers.sources.base import LiveSource, Spelling


class StoredReply(msgspec.Struct, frozen=True, array_like=True):
    spelling: Spelling
    chances: list[tuple[float, float, float]]
    finish: Finish

    @classmethod
    def of(cls, reroll: Reroll) -> "StoredReply":
        return cls(Spelling.of(reroll.tokens, reroll.vocabulary), [pick[1:] for pick in reroll.picks], reroll.finish)

    def reroll(self, source: LiveSource, task: Task) -> Reroll:
        pairs = zip(source.tokens_of(self.spelling), self.chances, strict=True)
        return Reroll(task, source.vocabulary, [Pick(token, *chances) for token, chances in pairs], self.finish)


def digest(source: LiveSource, task: Task) -> str:
    """Names everything that a reply depends on."""
    preset = task.preset.named("").to_dict()
    forced = [source.vocabulary.piece(token) for token in task.forced]
    facts = (source.identity(), task.context, preset, task.seed, task.max_tokens, task.stop, forced)
    return hashlib.sha256(msgspec.json.encode(facts, order="sorted")).hexdigest()[:32]

"""Finished replies in a form that outlasts the source that wrote them."""

import hashlib

import msgspec

from samplers.runners.reroll import Finish, Pick, ReplyRequest, Reroll
from samplers.sources.base import LiveSource, Spelling


class StoredReply(msgspec.Struct, frozen=True, array_like=True):
    spelling: Spelling
    chances: list[tuple[float, float, float]]
    finish: Finish

    @classmethod
    def of(cls, reroll: Reroll) -> "StoredReply":
        return cls(Spelling.of(reroll.tokens, reroll.vocabulary), [pick[1:] for pick in reroll.picks], reroll.finish)

    def reroll(self, source: LiveSource, request: ReplyRequest) -> Reroll:
        pairs = zip(source.tokens_of(self.spelling), self.chances, strict=True)
        return Reroll(request, source.vocabulary, [Pick(token, *chances) for token, chances in pairs], self.finish)


def digest(source: LiveSource, request: ReplyRequest) -> str:
    """Names everything that a reply depends on."""
    preset = request.preset.named("").to_dict()
    forced = [source.vocabulary.piece(token) for token in request.forced]
    facts = (source.identity(), request.context, preset, request.seed, request.max_tokens, request.stop, forced)
    return hashlib.sha256(msgspec.json.encode(facts, order="sorted")).hexdigest()[:32]

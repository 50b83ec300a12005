"""Seeded draws along a dump's rows. They are what a preset would pick at each point of the recorded text."""

import math

from samplers.data import UNSEEN
from samplers.engines.exactness import Doubt, doubt_about, has_memory
from samplers.engines.sampler import Sampler
from samplers.runners.reroll import Pick, ReplyRequest, Reroll
from samplers.sources.dumps.dump import Dump


def draw_along(dump: Dump, request: ReplyRequest) -> tuple[Reroll, Doubt | None]:
    """A draw that a partial row leaves open is UNSEEN, as is every later one of a sampler with memory."""
    sampler = Sampler(request.preset, request.seed, vocabulary=dump.vocabulary, history=request.context.tokens)
    picks, first_doubt = [], None
    for index in range(min(request.max_tokens, dump.room(request.context))):
        row = dump.row_at(request.context.start + index)
        doubt = first_doubt if first_doubt and has_memory(sampler, row) else doubt_about(sampler, row)
        token, flow, _, _ = sampler.draw(row)
        if doubt:
            picks.append(Pick(UNSEEN, math.nan, math.nan))
            first_doubt = first_doubt or doubt
        else:
            picks.append(Pick.of(token, row, float(flow[-1].probabilities()[flow[-1].position(token)])))
        recorded = dump.recorded(request.context, index)
        sampler.accept(token if recorded is None else recorded)
    return Reroll(request, dump.vocabulary, picks, "length"), first_doubt

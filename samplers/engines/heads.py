"""Whether a row's head settles a draw, bit for bit as the whole row would.

It does when the chain reaches a cut by rank through stages that never lift a token, and that cut drops the stand-in
for the rest of the row. Ties are left to the whole row, since llama.cpp orders them by what it passed on the way.
"""

from samplers import kernels
from samplers.data import UNSEEN, Head
from samplers.engines.chain import Link, picker_of
from samplers.engines.profiles import engine_of
from samplers.engines.sampler import Sampler
from samplers.parameters import STAGES
from samplers.stages.candidates import Candidates
from samplers.stages.state import State
from samplers.stages.temperature import TOO_COLD


class HeadReader:
    """The first stages of one sampler's chain, as far as they can run on a head."""

    def __init__(self, sampler: Sampler) -> None:
        chain = sampler.chain(len(sampler.vocabulary))
        settings, picker = engine_of(sampler.preset).settings(sampler.preset), picker_of(chain)
        is_plain_temperature = settings["temperature"] > TOO_COLD and not settings.get("dynatemp_range")

        def keeps_the_rest_down(link: Link) -> bool:
            return is_plain_temperature if link.name == "temperature" else bool(link.stage and link.stage.only_lowers)

        self._links: list[tuple[Link, bool]] = []
        for link in () if picker and picker.reads_whole_row else chain:
            if not (cuts := STAGES[link.name].cuts_by_rank) and not keeps_the_rest_down(link):
                break
            self._links.append((link, cuts))
        self.is_of_use = any(cuts for _, cuts in self._links)

    def flow(self, head: Head, state: State) -> list[Candidates] | None:
        """The head, and each stage's output up to the cut that settles it; or None if it takes the whole row."""
        given = Candidates(head.ids, head.logits, False, head.best)
        flow = [given]
        for link, cuts in self._links:
            left = link.apply(given, state)
            flow.append(left)
            if cuts:
                is_clear, highest_id = kernels.clear_cut(given.logits, left.ids, left.logits, left.ranked)
                if not is_clear:
                    return None
                if highest_id < UNSEEN:
                    return flow
            given = left
        return None

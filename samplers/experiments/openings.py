"""How replies open, and how likely each opening is: computed, not sampled."""

from dataclasses import dataclass

from samplers.analysis.opening_tree import Explorer, Tree
from samplers.experiments.spec import Monitor, OfPresets, Result, Status, label
from samplers.sources.base import Source, live
from samplers.sources.dumps.dump import Dump
from samplers.words import counted


class OpeningsSpec(OfPresets, frozen=True, kw_only=True):
    more_prompts: tuple[str, ...] = ()
    budget: int = 400  # The most branches to expand, for each preset and prompt.
    depth: int = 0  # In tokens. 0 follows each branch until its first words are known.


@dataclass(frozen=True, kw_only=True)
class OpeningsResult(Result[OpeningsSpec]):
    trees: list[list[Tree]]  # By prompt and preset.


def run(source: Source, spec: OpeningsSpec, progress: Monitor) -> OpeningsResult:
    if isinstance(source, Dump) and spec.depth == 1:
        contexts = [source.stretch_at(0)]
    else:
        contexts = list(map(live(source, "Openings need").encode, spec.prompts))
    explorers = []
    for prompt, context in zip(spec.prompts, contexts, strict=True):
        longest = (
            max(source.room(context), 2) if isinstance(source, Dump) else min(source.room(context), prompt.max_tokens)
        )
        explorers.append(
            [
                Explorer(
                    source, context, preset, Tree(source.vocabulary, prompt.stop, longest), spec.budget, spec.depth
                )
                for preset in spec.presets
            ]
        )

    def so_far(status: Status) -> OpeningsResult:
        trees = [[explorer.tree.snapshot() for explorer in row] for row in explorers]
        doubts = {index: tree.doubt for row in trees for index, tree in enumerate(row) if tree.doubt}
        caveats = [
            doubt.about(f"Some openings of {label(index, spec.presets[index])} are left unexplored, as their odds are")
            for index, doubt in doubts.items()
        ]
        caveats += ["The run ended early, so more is left unexplored."] if status in ("stopped", "failed") else []
        basis = f"each preset's likeliest branches, up to {counted(spec.budget, 'branch', 'branches')}"
        return OpeningsResult(spec=spec, trees=trees, basis=basis, caveats=caveats, status=status)

    progress.so_far = so_far
    queue = [explorer for row in explorers for explorer in row]
    for done, explorer in enumerate(queue):
        explorer.complete(progress.between(done / len(queue), (done + 1) / len(queue)))
    return so_far("done")

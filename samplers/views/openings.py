"""Trees of openings."""

from typing import Any

from samplers.analysis.opening_tree import WORD_COUNTS, Tree
from samplers.experiments.openings import OpeningsResult
from samplers.experiments.spec import label
from samplers.figures.comparison import openings_tree
from samplers.figures.style import PRESET_COLOURS
from samplers.views.view import Cell, Chart, Table, View
from samplers.words import counted, percent

SHOWN_OPENINGS = 40


def _shared(tree: Tree) -> str:
    def bounds(low: float, high: float) -> str:
        return percent(low) if percent(low) == percent(high) else f"{percent(low)} to {percent(high)}"

    chances = (
        f"{'word' if words == 1 else f'{words} words'}, {bounds(*tree.shared_words(words))}" for words in WORD_COUNTS
    )
    return f"The chance that two rerolls share their first {'; first '.join(chances)}."


def view(result: OpeningsResult) -> View:
    spec, charts, tables, sentences, rows = result.spec, [], [], [], list[list[Cell]]()
    for prompt, trees in enumerate(result.trees, 1):
        for index, tree in enumerate(trees):
            name = label(index, spec.presets[index]) + (f", prompt {prompt}" if len(result.trees) > 1 else "")
            charts.append(Chart(f"Openings of {name}", openings_tree(tree, PRESET_COLOURS[index]), _shared(tree)))
            rows += [[name, words, *tree.shared_words(words)] for words in WORD_COUNTS]
            if spec.depth:
                paths, unexplored = tree.at_depth(spec.depth)
                listing: list[list[Cell]] = [[path.p, repr(path.text)] for path in paths[:SHOWN_OPENINGS]]
                title = f"{name}: the likeliest openings of {counted(spec.depth, 'token')}"
                tables.append(Table(title, ["chance", "opening"], listing, [".2%", ""]))
                sentences.append(
                    f"{name}: {counted(len(paths), 'opening')}; {unexplored:.2%} of the mass is unexplored."
                )
    title, columns = "Chance that two rerolls share their first words", ["preset", "words", "at least", "at most"]
    return View("", sentences, [Table(title, columns, rows, ["", "", "%", "%"], "machines"), *tables], charts)


def as_json(result: OpeningsResult) -> dict[str, Any]:
    paths, unexplored = result.trees[0][0].at_depth(result.spec.depth)
    return {"openings": [path._asdict() for path in paths], "unexplored": unexplored}

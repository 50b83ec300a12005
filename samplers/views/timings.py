"""What sampling costs."""

from typing import Any

from samplers.experiments.timings import TimingsResult
from samplers.figures import cost as charts
from samplers.views.view import Cell, Chart, Table, View, colour_of
from samplers.words import duration, percent


def summary(result: TimingsResult) -> str:
    speed, spent, advice = result.spec.tokens_per_second, result.total[0], result.advice
    share = f"{percent(spent * speed)} of your time at" if spent * speed < 1 else "too slow for"
    sentence = f"In llama.cpp this preset takes {duration(spent)} a token: {share} {speed:g} tokens/s."
    if not advice:
        return (
            sentence
            + " No top-k that was tried makes it much cheaper without changing what it does." * result.cheaper_tried
        )
    faster = f", for {1 / (1 / speed - advice.saved):.1f} tokens/s" if spent * speed < 1 else ""
    return (
        f"{sentence} Setting {advice.change} changes nothing on {percent(advice.unchanged)} of these positions, "
        f"and saves {duration(advice.saved)} a token{faster}."
    )


def view(result: TimingsResult) -> View:
    if not result.stages:
        return View()
    colour, ik, sentences = colour_of(result.spec), result.ik_pass, []
    caption = f"A whole step takes {duration(result.total[0])} in llama.cpp, and {duration(result.total[1])} here."
    shown = [Chart("Time for each stage", charts.stage_times(result, colour), caption)]
    if ik:
        sentences.append(
            f"For adaptive-p, ik_llama.cpp also passes over the whole vocabulary, where {ik['tokens']:,.0f} tokens are "
            f"above its threshold of {ik['threshold']:g}. Our measurement of that method, not of ik itself: "
            f"{duration(ik['without_sort'])} a token without a sort, {duration(ik['with_sort'])} with one."
        )
    if result.ks:
        winner = (
            f"Bucket sort first beats partial selection at k = {result.crossover:,} (dotted)."
            if result.crossover
            else "Partial selection beats bucket sort at every k here."
        )
        shown.append(
            Chart(
                "Ways to find the top k",
                charts.selection_times(result),
                f"{winner} The three methods are timed in our code.",
            )
        )
    if result.growth:
        caption = "Synthetic rows are these ones, cut short or lengthened from their own tail."
        shown.append(Chart("Growth with the vocabulary", charts.growth(result, colour), caption))
    times = {charts.stage_name(stage): pair for stage, pair in result.stages.items()} | {"Whole step": result.total}
    rows: list[list[Cell]] = [[name, *(seconds * 1e6 for seconds in pair)] for name, pair in times.items()]
    table = Table("Microseconds a token", ["stage", "llama.cpp", "Sampler Lab"], rows, ["", ",.1f", ",.1f"])
    return View(summary(result), sentences, [table], shown)


def as_json(result: TimingsResult) -> dict[str, Any]:
    stages = [
        {"stage": name, "llama_cpp": theirs, "sampler_lab": ours}
        for name, (theirs, ours) in (*result.stages.items(), ("total", result.total))
    ]
    return {
        "stages": stages,
        "summary": summary(result),
        "ik_pass": result.ik_pass,
        "k": result.ks,
        "selection": result.selection,
        "growth": result.growth,
    }

"""Adaptive-p's state and effects."""

import numpy as np

from samplers.experiments.adaptive import REACH_TARGETS, Course, CourseResult, DecaysResult, ForksResult, PicksResult
from samplers.experiments.first_token import FirstTokenResult
from samplers.figures import adaptive as charts
from samplers.figures.style import visible
from samplers.views.view import Cell, Chart, Table, View, colour_of
from samplers.words import counted, listed, percent


def _averages(named: dict[str, Course]) -> Table:
    rows: list[list[Cell]] = [[name, one.setting("adaptive_target"), one.reached] for name, one in named.items()]
    return Table("Average probability of the picks", ["preset", "target", "reached"], rows, ["", "%", "%"], "machines")


def _by_decay(courses: list[Course]) -> dict[str, Course]:
    return {f"decay {one.setting('adaptive_decay'):g}": one for one in courses}


def course(result: CourseResult) -> View:
    found, colour, reshaping = result.course, colour_of(result.spec), result.reshaping
    if reshaping is None:
        return View()
    wanted, moment = found.column("wanted"), found.moments[result.step]
    forced, clamped = int((found.column("candidates") == 1).sum()), int(((wanted < 0) | (wanted > 1)).sum())
    caption = (
        f"The picks average {percent(float(found.column('fed').mean()))} over {counted(len(wanted), 'step')}, against "
        "a target of "
        f"{percent(found.setting('adaptive_target'))}."
        + (f" On {forced}, only one token was left." if forced else "")
        + (f" On {clamped}, the adapted target was held at 0% or 100%." if clamped else "")
    )
    about_step = (
        f"Step {result.step}: the adapted target (dotted) is {percent(reshaping.target)}. "
        f"Candidates: {moment.candidates:,}. Drawn: {visible(moment.text, 20)}"
    )
    return View(
        tables=[_averages(_by_decay([found]))],
        charts=[
            Chart("Along the text", charts.along_the_text(found, colour, result.step), caption),
            Chart("The transform at this step", charts.transform_curve(reshaping, colour), about_step),
        ],
    )


def first_token(result: FirstTokenResult) -> View:
    if np.isnan(result.now):
        return View()
    caption = (
        f"Two replies start with the same token {percent(result.now)} of the time. "
        f"Without adaptive-p (dashed): {percent(result.off)}."
    )
    table = Table(
        "Chance of a shared first token",
        ["with adaptive-p", "without"],
        [[result.now, result.off]],
        ["%", "%"],
        "machines",
    )
    chart = Chart(
        "The chance of a shared first token", charts.first_token_cliff(result, colour_of(result.spec)), caption
    )
    return View(tables=[table], charts=[chart])


def decays(result: DecaysResult) -> View:
    named, colour, shown = _by_decay(result.courses), colour_of(result.spec), []
    target = result.courses[0].setting("adaptive_target")
    if not any(one.doubt for one in result.courses):
        swings = listed([f"{percent(float(one.column('average').std()))} at {name}" for name, one in named.items()])
        caption = (
            "A low decay swings more, and a high one corrects more slowly. "
            f"The average's standard deviation is {swings}."
        )
        shown.append(Chart("Several decays", charts.averages(named, colour), caption))
    if not np.isnan(result.reached).any():
        low, high = float(result.reached.min()), float(result.reached.max())
        caption = (
            f"With targets from {REACH_TARGETS[0]:g} to {REACH_TARGETS[-1]:g}, the picks average {percent(low)} to "
            f"{percent(high)} on this text." + ("" if low <= target <= high else " Your target lies outside that.")
        )
        shown.append(
            Chart("What a target really reaches", charts.reach(REACH_TARGETS, result.reached, target, colour), caption)
        )
    return View(tables=[_averages(named)], charts=shown)


def forks(result: ForksResult) -> View:
    named, shown = {"llama.cpp": result.mainline, "ik_llama.cpp": result.ik}, []
    if not (result.mainline.doubt or result.ik.doubt):
        gap = np.abs(result.mainline.column("average") - result.ik.column("average")).mean()
        counts = (
            "Neither counts it."
            if result.ik.setting("adaptive_updt_w_cur")
            else "ik counts it, and llama.cpp does not."
        )
        caption = (
            f"The averages lie {gap * 100:.1f} points apart. The stages before adaptive-p cut "
            f"{percent(result.cut_mass)} of the mass. {counts}"
        )
        shown.append(Chart("The same logits on both", charts.averages(named, colour_of(result.spec)), caption))
    title = "ik leaves out tokens far below the best, so the probability that it feeds the average is too high"
    columns = ["Logits below the best", "Tokens counted", "Mean error", "Worst error"]
    errors = Table(title, columns, [list(error) for error in result.tail_errors], ["g", ",.0f", ".1e", ".1e"])
    return View(tables=[errors, _averages(named)], charts=shown)


def picks(result: PicksResult) -> View:
    if not result.shares:
        return View()
    rare = {name: float(shares[:2].sum()) for name, shares in result.shares.items()}
    caption = (
        f"Picks of tokens under 1%: {'; '.join(f'{name.lower()}, {percent(share)}' for name, share in rare.items())}."
    )
    table = Table(
        "Picks of tokens under 1%", ["sampler", "share"], [[*row] for row in rare.items()], ["", "%"], "machines"
    )
    chart = Chart("Which tokens get picked", charts.pick_histograms(result.shares, colour_of(result.spec)), caption)
    return View(tables=[table], charts=[chart])

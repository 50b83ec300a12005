"""Whether a server's choices fit the prediction."""

from typing import Any

from samplers.experiments.verify import VerifyResult
from samplers.views.view import Table, View


def _fit(result: VerifyResult) -> str:
    if result.rest_fits is None:
        return "Sampler Lab cannot test this preset on this server."
    if result.rest_fits:
        return (
            f"{'Apart from that, its' if result.ignored else 'The server’s'} {result.choices} choices fit what the app "
            "predicts."
        )
    if result.impossible > 0.01 * result.choices:
        return (
            "Its choices do not fit the prediction: "
            f"{result.impossible} of {result.choices} should have been impossible."
        )
    return f"Its choices do not fit the prediction: the {result.choices} of them are not spread as the odds say."


def view(result: VerifyResult) -> View:
    ignored = [f"The server ignores {key}. {reason}".strip() for key, reason in result.ignored.items()]
    lists = {
        "Seen at work": result.at_work,
        "Too little effect on this prompt to tell": result.too_weak,
        "Left off, as a server's log-probabilities cannot test them": result.untested,
    }
    sentences = [f"{what}: {', '.join(keys)}." for what, keys in lists.items() if keys]
    if result.added_top_k:
        sentences.append(
            f"Tested with top_k {result.added_top_k}, so that every choice is among the tokens that the server lists."
        )
    sentences += [f"Not sent: {loss}" for loss in result.not_sent]
    repeats = "The same seed gave the same text twice."
    sentences.append(
        repeats if result.seeds_repeat else "This server's seeds do not repeat: the same seed gave another text."
    )
    fits = {True: "yes", False: "no", None: None}[result.fits]
    table = Table("Outcome", ["fits", "ignored"], [[fits, ", ".join(result.ignored)]], audience="machines")
    return View(" ".join([*ignored, _fit(result)]), sentences, [table])


def as_json(result: VerifyResult) -> dict[str, Any]:
    shown = view(result)
    return {
        "fits": result.fits,
        "ignored": list(result.ignored),
        "untested": result.untested,
        "seeds_repeat": result.seeds_repeat,
        "sentences": [shown.verdict, *shown.sentences],
    }

"""What can be said of one reply by itself: whether it passes its checks, and whether it loops."""

from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate
from typing import Literal, NamedTuple

from samplers.analysis.loops import loop_in
from samplers.analysis.overruling import SURE
from samplers.errors import LabError
from samplers.runners.reroll import Reroll
from samplers.tasks.task import Check
from samplers.tasks.thinking import answer_start

Sign = Literal["check", "loop", "start", "sure", "unlikely"]  # What points to a token.


class Grade(NamedTuple):
    looped: bool
    failed: Check | None  # The first check that it fails.
    is_empty: bool  # It has no answer.
    only_thought: bool  # It was cut off while thinking.

    @property
    def is_broken(self) -> bool:
        return self.looped or (self.is_empty and not self.only_thought)


class Grader:
    """For the replies to one prompt. A check that breaks down leaves all of them unchecked, and `problem` says why."""

    def __init__(
        self, checks: tuple[Check, ...] = (), reply_start: str = "", is_thinking: bool = False, asked: str = ""
    ) -> None:
        self.checks, self.problem = checks, ""
        self._reply_start, self._is_thinking, self._asked = reply_start, is_thinking, asked
        self._by_text: dict[tuple[str, bool], Grade] = {}
        self._by_reply: dict[Reroll, Grade] = {}

    @property
    def has_checks(self) -> bool:
        return bool(self.checks) and not self.problem

    def _answer(self, text: str) -> tuple[int, str]:
        """With its place in the text. The start that the person wrote for the reply is part of it."""
        whole = self._reply_start + text
        start = answer_start(whole, self._is_thinking)
        return start - len(self._reply_start), whole[start:].rstrip()

    def _first_failure(self, answer: str) -> Check | None:
        for check in self.checks if self.has_checks else ():
            try:
                if not check.kind.passes(answer, check.value):
                    return check
            except Exception as error:  # Another package's function, or a schema that refers to nothing.
                self.problem = str(error) if isinstance(error, LabError) else f"its {check.name} check raised {error!r}"
                break
        return None

    def grade(self, reroll: Reroll) -> Grade:
        """The reply is whole."""
        if reroll not in self._by_reply:
            if (key := (text := reroll.text, reroll.was_cut)) not in self._by_text:
                answer = self._answer(text)[1]
                failed = self._first_failure(answer)
                is_asked_for = not failed and any(check.name == "equals" for check in self.checks)
                looped = not is_asked_for and loop_in(text, not reroll.was_cut) is not None
                only_thought = not answer and bool(text.strip()) and reroll.was_cut
                self._by_text[key] = Grade(looped, failed, not answer, only_thought)
            self._by_reply[reroll] = self._by_text[key]
        return self._by_reply[reroll]

    def passed(self, reroll: Reroll) -> bool | None:
        failed = self.grade(reroll).failed
        return failed is None if self.has_checks else None

    def went_wrong(self, reroll: Reroll) -> bool:
        return self.passed(reroll) is False or self.grade(reroll).is_broken

    def right_tokens(self, reroll: Reroll, index: int) -> Callable[[int], bool] | None:
        """Where a check points to that token: whether another would have kept the answer on its way."""
        failed, vocabulary = self.grade(reroll).failed, reroll.vocabulary
        at, sign = self.wrong_token(reroll) or (None, None)
        if not failed or at != index or not (sign == "check" or (failed.name == "contains" and sign != "loop")):
            return None
        before = vocabulary.decode(reroll.tokens[:index])

        def is_right(token: int) -> bool:
            is_end = token in vocabulary.end_tokens
            answer = self._answer(before + ("" if is_end else vocabulary.text(token)))[1]
            if not is_end and not vocabulary.text(token).strip():
                return False
            is_on_its_way = not is_end and failed.kind.fails_at(answer, failed.value) == len(answer)
            return is_on_its_way or Grader((failed,))._first_failure(answer) is None

        return is_right

    def wrong_token(self, reroll: Reroll) -> tuple[int, Sign] | None:
        """Where a check or a loop points; or else the pick that strays furthest from the model's favourite."""
        grade, text, picks = self.grade(reroll), reroll.text, reroll.picks
        start, answer = self._answer(text)
        failed, was_cut = grade.failed, reroll.was_cut
        can_point = failed and answer and failed.kind.can_point(answer, self._asked, was_cut)
        at = failed.kind.fails_at(answer, failed.value) if failed and can_point else None
        at = None if was_cut and at == len(answer) else at  # It was right as far as it got.
        ends = list(accumulate(map(len, reroll.vocabulary.texts(reroll.tokens))))
        if at is not None and start + at >= 0 and picks:
            return min(bisect_right(ends, start + at), len(picks) - 1), "check"
        if grade.looped and (loop := loop_in(text, not was_cut)):
            return min(bisect_right(ends, loop.starts[1]), len(picks) - 1), "loop"
        if was_cut:  # It might yet have passed.
            return None
        strays = [at for at, pick in enumerate(picks) if pick.p_original < pick.p_best]
        if failed and failed.name == "contains" and (first := bisect_right(ends, start)) in strays:
            return first, "start"
        if sure := [at for at in strays if picks[at].p_best > SURE]:
            return sure[0], "sure"
        return (min(strays, key=lambda at: picks[at].p_original / picks[at].p_best), "unlikely") if strays else None

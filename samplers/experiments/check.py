"""The check of a preset, which needs no logits."""

from dataclasses import dataclass

from samplers.engines.checks import Finding, hidden_defaults
from samplers.experiments.spec import Monitor, OfOnePreset, Result, Spec
from samplers.formats import findings_of, reading_of
from samplers.sources.base import Source


class CheckSpec(OfOnePreset, frozen=True, kw_only=True):
    def same_as(self, other: Spec) -> bool:
        return isinstance(other, CheckSpec) and super().same_as(other) and self.preset.origin == other.preset.origin


@dataclass(frozen=True, kw_only=True)
class CheckResult(Result[CheckSpec]):
    findings: list[Finding]
    defaults: dict[str, float]
    file_format: str
    other_keys: list[str]


def run(_source: Source, spec: CheckSpec, _progress: Monitor) -> CheckResult:
    reading = reading_of(spec.preset)
    return CheckResult(
        spec=spec,
        findings=findings_of(spec.preset),
        defaults=hidden_defaults(spec.preset),
        file_format=reading.format.label if reading else "",
        other_keys=reading.other_keys if reading else [],
    )

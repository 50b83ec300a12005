"""The stages and their parameters, which engines, widgets, validation, formats and docs all read."""

from dataclasses import replace

from samplers import stages
from samplers.parameters.records import EVERYTHING, Implementation, Parameter, Settings, StageKind, shown
from samplers.parameters.table import BUILT_IN_STAGES, CHAIN_PARAMETERS
from samplers.plugins import PluginSampler, installed_plugins

__all__ = [
    "ENGINE_NAMES",
    "EVERYTHING",
    "MAIN_KEYS",
    "PARAMETERS",
    "STAGES",
    "Implementation",
    "Parameter",
    "Settings",
    "StageKind",
    "shown",
]


def _plugin_stage(plugin: PluginSampler) -> StageKind:
    parameters = []
    for index, (key, default, slider) in enumerate(plugin.parameters):
        label, span = key.replace("_", " ").capitalize(), (slider.low, slider.high, slider.step)
        switch = None if index else default.__ne__
        parameters.append(Parameter(key, label, default, slider.help, span, slider.low, slider.high, switch))
    # Nothing is known of what a plugin does, so it is taken to read and to move every logit.
    implementation = Implementation(lambda: stages.plugin.Plugin)
    return StageKind(plugin.name, plugin.label, implementation, tuple(parameters), reads_tail=True, reorders=True)


STAGES = {kind.name: kind for kind in (*BUILT_IN_STAGES, *map(_plugin_stage, installed_plugins()))}
PARAMETERS = {
    parameter.key: replace(parameter, stage=kind.part_of or kind.name)
    for kind in STAGES.values()
    for parameter in kind.parameters
} | {parameter.key: parameter for parameter in CHAIN_PARAMETERS}
MAIN_KEYS = ("temperature", "min_p", "top_k", "top_p", "adaptive_target", "adaptive_decay")
ENGINE_NAMES = (
    *("llama.cpp", "ik_llama.cpp", "llama-cpp-python", "transformers", "vllm", "vllm-2023"),
    *("ollama", "koboldcpp", "textgen"),
)

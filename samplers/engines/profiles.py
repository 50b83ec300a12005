"""The engines, as data."""

from typing import Any

from samplers import stages
from samplers.engines.profile import LONG_WINDOW, Engine, Limit, Refusal
from samplers.parameters import EVERYTHING, Implementation, Settings
from samplers.preset import Preset

RUN = "Run against the engine"
READ = "Read from its source, not run"
NO_DYNATEMP = frozenset({"dynatemp_range", "dynatemp_exponent"})
LLAMA_DEFAULTS = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05}
LOWEST_IDS_TOP_K = Implementation(lambda: stages.top_k.exactly_lowest_ids, "keeps exactly k, lowest id first")
TORCH_VARIANTS = {
    "top_k": Implementation(lambda: stages.top_k.with_ties, "keeps every token tied with the k-th"),
    "top_p": Implementation(
        lambda: stages.cumulative.top_p_from_the_tail,
        "drops tokens from the least likely up, and of tied ones the lowest id first",
    ),
    "typ_p": Implementation(
        lambda: stages.typical.typical_with_ties,
        "keeps every token tied with the last one needed, and ignores tokens of probability 0",
    ),
}


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


def _groups(text: str) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(group.split("+")) for group in text.split())


def _within(key: str, low: float, high: float, message: str) -> Limit:
    def limit(given: Settings) -> Refusal | None:
        nearest = min(max(given[key], low), high)
        return None if nearest == given[key] else Refusal(key, message, {key: nearest})

    return limit


def _rejects(key: str, value: float, message: str, fix: float) -> Limit:
    return lambda given: Refusal(key, message, {key: fix}) if given[key] == value else None


def _no_negative(key: str, engine: str, fix: int, advice: str) -> Limit:
    return _rejects(key, -1, f"{engine} rejects {key} −1; {advice}.", fix)


def _no_sampling_at_zero(given: Settings) -> Refusal | None:
    if given["temperature"] != 0 or not given["do_sample"]:
        return None
    message = "transformers rejects temperature 0 while sampling; turn do_sample off instead."
    return Refusal("temperature", message, {"temperature": 1.0, "do_sample": False})


def _llama_adjustments(given: Settings) -> Settings:
    changes: dict[str, Any] = {"dry_base": 1.75} if given["dry_base"] < 1 else {}
    return changes | ({"dynatemp_range": 0.0} if given["mirostat"] else {})


def _zero_target_is_off(given: Settings) -> dict[str, Any]:
    return {"adaptive_target": -1.0} if given["adaptive_target"] == 0 else {}


def _kobold_adjustments(given: Settings) -> Settings:
    changes = _zero_target_is_off(given) | ({"dynatemp_range": 0.0} if given["mirostat"] else {})
    if given["adaptive_target"] > 0:
        changes["adaptive_decay"] = max(given["adaptive_decay"], 0.01)
        if given["min_p"] <= 0 and given["top_p"] >= 1:
            changes["min_p"] = 0.002
    return changes


_LLAMA_CHAIN = "penalties dry top_n_sigma top_k typ_p top_p min_p xtc temperature"
LLAMA_CPP = Engine(
    name="llama.cpp",
    version="as in llama-cpp-python 0.3.38",
    evidence=RUN,
    seeds_carry=True,
    ties="Top-k keeps exactly k; top-p keeps the shortest prefix that reaches p.",
    order=_names(f"logit_bias {_LLAMA_CHAIN}"),
    movable=_groups(_LLAMA_CHAIN),
    opt_in=("adaptive_p",),
    mirostat_chain=_names("logit_bias temperature mirostat"),
    defaults=LLAMA_DEFAULTS,
    extra_keys=frozenset({"min_keep"}),
    quirks={"obeys_suppress_list": True},
    # What −1 meant until it was rejected, and still means to those who write it.
    penalty_windows={-1: EVERYTHING},
    dry_windows={-1: EVERYTHING},
    safe_negative_window=False,
    adjust=_llama_adjustments,
    limits=(
        _no_negative(
            "repeat_last_n", "Current llama.cpp", LONG_WINDOW, "give a number of tokens, such as the context size"
        ),
        _no_negative("dry_penalty_last_n", "Current llama.cpp", LONG_WINDOW, "give a number of tokens instead"),
    ),
    notes="A request outranks the command line, which outranks the GGUF's own metadata and then these defaults.",
)

_IK_CHAIN = "dry top_k tfs_z typ_p top_p min_p xtc top_n_sigma temperature"
IK_LLAMA_CPP = Engine(
    name="ik_llama.cpp",
    version="8337e4cd3",
    evidence=READ,
    seeds_carry=False,
    ties=LLAMA_CPP.ties,
    order=_names(f"logit_bias penalties {_IK_CHAIN} adaptive_p"),
    movable=_groups(_IK_CHAIN),
    opt_in=("adaptive_p",),
    mirostat_chain=_names("logit_bias penalties temperature mirostat"),
    greedy_chain=_names("logit_bias penalties"),
    defaults=LLAMA_DEFAULTS | {"xtc_threshold": 1.0, "dry_penalty_last_n": -1},
    extra_keys=frozenset({"min_keep", "adaptive_tail", "adaptive_updt_w_cur"}),
    stage_aliases={"typical_p": "typ_p", "tfs": "tfs_z"},
    variants={
        "top_k": Implementation(
            lambda: stages.top_k.exactly_or_min_keep, "keeps k or min_keep tokens, whichever is more"
        ),
        "top_n_sigma": Implementation(
            lambda: stages.sigma.removing_from_zero,
            "needs four tokens, removes those that it cuts, and measures from 0 if every logit is negative",
            usual_odds=False,
        ),
        "adaptive_p": Implementation(
            lambda: stages.adaptive.FullVocabularyAdaptiveP,
            "averages each pick's probability in the whole vocabulary, and brings masked tokens back",
            usual_odds=False,
        ),
    },
    quirks={"spares_newline": True},
    penalty_windows={-1: EVERYTHING},
    dry_windows={-1: EVERYTHING},
    adjust=_llama_adjustments,
    notes="Newlines are not penalised. By its source, the server's penalties may see only the last token. "
    "The tail threshold is fixed in each build: 30 now, 16.6 and 11.5 before.",
)

LLAMA_CPP_PYTHON = Engine(
    name="llama-cpp-python",
    version="0.3.38",
    evidence=RUN,
    seeds_carry=True,
    ties=LLAMA_CPP.ties,
    order=_names("logit_bias penalties top_k typ_p top_p min_p temperature"),
    mirostat_chain=_names("logit_bias penalties mirostat"),
    greedy_chain=_names("logit_bias penalties"),
    defaults=LLAMA_DEFAULTS,
    missing_keys=NO_DYNATEMP | {"ignore_eos"},
    quirks={"repetition_sees_prompt": False, "counts_see_prompt": False},
    notes="Penalties do not see the prompt; their window is Llama's last_n_tokens_size. Chat defaults to 0.2.",
)

TRANSFORMERS = Engine(
    name="transformers",
    version="5.27.1",
    evidence=RUN,
    seeds_carry=False,
    ties="Top-k keeps every token tied with the k-th; top-p drops from the least likely up.",
    order=_names("logit_bias penalties no_repeat_ngram temperature top_h top_k top_p min_p typ_p epsilon eta"),
    greedy_chain=_names("logit_bias penalties no_repeat_ngram"),
    defaults={"top_k": 50},
    extra_keys=frozenset({"do_sample"}),
    missing_keys=NO_DYNATEMP | {"presence_penalty", "frequency_penalty", "repeat_last_n", "ignore_eos"},
    variants=TORCH_VARIANTS,
    limits=(
        _no_negative("top_k", "transformers", 0, "0 turns it off"),
        _no_sampling_at_zero,
    ),
    notes="A generation_config.json without do_sample is greedy.",
)

_VLLM_LIMITS = (
    _rejects("top_p", 0, "vLLM rejects top_p 0.", 0.01),
    _within("presence_penalty", -2.0, 2.0, "vLLM rejects a presence_penalty outside ±2."),
    _within("frequency_penalty", -2.0, 2.0, "vLLM rejects a frequency_penalty outside ±2."),
)
VLLM = Engine(
    name="vllm",
    version="0.36.0",
    evidence=READ,
    seeds_carry=False,
    ties="Top-k keeps exactly k, lowest id first; top-p drops from the least likely up.",
    order=_names("logit_bias penalties temperature min_p top_k top_p"),
    greedy_chain=_names("logit_bias penalties"),
    defaults={},
    missing_keys=NO_DYNATEMP | {"repeat_last_n", "ignore_eos"},
    variants=TORCH_VARIANTS | {"top_k": LOWEST_IDS_TOP_K},
    quirks={"counts_see_prompt": False, "bias_limit": 100},
    adjust=lambda given: {"temperature": 0.01} if 0 < given["temperature"] < 0.01 else {},
    limits=(_within("temperature", 0.0, 2.0, "vLLM rejects a temperature above 2."), *_VLLM_LIMITS),
    notes="For omitted keys, the server prefers the model's generation_config.json.",
)

VLLM_2023 = Engine(
    name="vllm-2023",
    version="before it aligned with transformers",
    evidence="Follows a description and its three worked cases, not run",
    seeds_carry=False,
    ties="A descending stable sort: top-k keeps exactly k, and the lowest id wins ties.",
    order=_names("penalties temperature top_p top_k"),
    greedy_chain=("penalties",),
    defaults={},
    missing_keys=NO_DYNATEMP | {"repeat_penalty", "repeat_last_n"},
    variants={
        "top_k": LOWEST_IDS_TOP_K,
        "top_p": Implementation(
            lambda: stages.cumulative.top_p_past_the_mark,
            "keeps each token whose betters add up to no more than p, lowest id first",
        ),
    },
    quirks={"counts_see_prompt": False},
    limits=_VLLM_LIMITS,
)

OLLAMA = Engine(
    name="ollama",
    version="fb3076099, on GGUF models",
    evidence=READ,
    seeds_carry=True,
    ties=LLAMA_CPP.ties,
    order=_names("penalties top_k typ_p top_p min_p temperature"),
    defaults={"temperature": 0.8, "top_k": 40, "top_p": 0.9},
    missing_keys=NO_DYNATEMP,
    penalty_windows={-1: EVERYTHING},
    safe_negative_window=False,
    notes="It runs llama-server. Its /v1 API sets an omitted temperature and top_p to 1, over the Modelfile.",
)

_KOBOLD_CHAIN = "penalties top_k top_a tfs_z typ_p top_p+min_p temperature+smoothing+top_n_sigma"
KOBOLDCPP = Engine(
    name="koboldcpp",
    version="1.115.1, in the esobold fork",
    evidence=READ,
    seeds_carry=False,
    ties=LLAMA_CPP.ties,
    order=_names(f"logit_bias dry top_3000 {_KOBOLD_CHAIN.replace('+', ' ')} xtc adaptive_p"),
    movable=_groups(_KOBOLD_CHAIN),
    mirostat_chain=_names("logit_bias dry top_3000 penalties temperature smoothing mirostat"),
    defaults={"temperature": 0.7, "top_k": 100, "top_p": 0.9, "xtc_threshold": 0.2, "repeat_last_n": 320}
    | {"dry_penalty_last_n": 320, "dry_sequence_breakers": ()},
    extra_keys=frozenset({"rep_pen_slope"}),
    missing_keys=frozenset({"frequency_penalty"}),
    variants={
        "top_n_sigma": Implementation(
            lambda: stages.sigma.removing, "removes the tokens that it cuts, so later stages do not count them"
        ),
        "temperature": Implementation(lambda: stages.temperature.scale_or_keep_one, "removes all tokens but one at 0"),
        "xtc": Implementation(lambda: stages.xtc.SinkingXtc, "lowers the top choices without removing them"),
        "adaptive_p": Implementation(
            lambda: stages.adaptive.RawAdaptiveP,
            "averages the model's own probability of each pick, and brings masked tokens back",
            usual_odds=False,
        ),
    },
    quirks={"bias_limit": 100},
    penalty_windows={0: 1, -1: 1},
    dry_windows={0: EVERYTHING, -1: EVERYTHING},
    adjust=_kobold_adjustments,
    notes="It always cuts to 3,000 tokens first. Mirostat's state outlives a request there, and starts afresh here.",
)

_TEXTGEN_CHAIN = (
    "penalties presence frequency dry top_n_sigma temperature dynatemp smoothing top_k top_p typ_p epsilon eta "
    "tfs_z top_a min_p adaptive_p mirostat xtc no_repeat_ngram"
)
TEXTGEN = Engine(
    name="textgen",
    version="4.7.3, transformers loader",
    evidence="Run against its processors once, except adaptive-p and mirostat",
    seeds_carry=False,
    ties=TRANSFORMERS.ties,
    order=_names(f"logit_bias {_TEXTGEN_CHAIN}"),
    movable=_groups(_TEXTGEN_CHAIN),
    unlisted="first",
    # Without sampling, transformers leaves its own stages out; textgen's still run.
    greedy_chain=_names(
        "logit_bias penalties presence frequency dry top_n_sigma dynatemp smoothing tfs_z top_a adaptive_p mirostat "
        "xtc no_repeat_ngram"
    ),
    defaults={"repeat_last_n": 1024},
    extra_keys=frozenset({"do_sample", "dynatemp_prescale"}),
    missing_keys=frozenset({"dry_penalty_last_n"}),
    stage_of_key={"presence_penalty": "presence", "frequency_penalty": "frequency"}
    | {"dynatemp_range": "dynatemp", "dynatemp_exponent": "dynatemp", "dynatemp_prescale": "dynatemp"},
    variants=TORCH_VARIANTS
    | {
        "penalties": Implementation(lambda: stages.penalties.Repetition),
        "dry": Implementation(
            lambda: stages.dry.SingleTokenDry,
            "takes only a breaker's last token as the breaker, and matches 50 tokens at most",
            usual_odds=False,
        ),
        "top_n_sigma": Implementation(
            lambda: stages.sigma.counting_cut_as_zero,
            "takes the sample deviation, with each token already cut as a logit of 0",
            usual_odds=False,
        ),
        "temperature": Implementation(
            lambda: stages.temperature.before_dynamic, "is a separate step from dynamic temperature"
        ),
        "dynatemp": Implementation(lambda: stages.temperature.dynamic_over_live, "does not count masked tokens"),
        "tfs_z": Implementation(
            lambda: stages.cumulative.tail_free_padded, "keeps the token that passes the mark", usual_odds=False
        ),
        "xtc": Implementation(
            lambda: stages.xtc.SparingXtc,
            "does nothing when it would remove a newline or the end token",
            usual_odds=False,
        ),
    },
    penalty_windows={0: EVERYTHING, -1: EVERYTHING},
    safe_negative_window=False,
    adjust=lambda given: _zero_target_is_off(given) | ({"mirostat": 0} if given["mirostat"] == 1 else {}),
    limits=(
        _no_negative("top_k", "textgen", 0, "0 turns it off"),
        _no_negative("repeat_last_n", "textgen", 0, "0 means the whole context"),
    ),
    notes="DRY shares the penalty window. With its llama.cpp loader, use the llama.cpp profile.",
)

ENGINES = {
    engine.name: engine
    for engine in (LLAMA_CPP, IK_LLAMA_CPP, LLAMA_CPP_PYTHON, TRANSFORMERS, VLLM, VLLM_2023, OLLAMA, KOBOLDCPP, TEXTGEN)
}


def engine_of(preset: Preset) -> Engine:
    return ENGINES[preset.engine]

"""One record for each stage, with its parameters, in the order in which people are shown them."""

import math

from samplers import stages
from samplers.parameters.records import Implementation, Parameter, StageKind


def _positive(value: float) -> bool:
    return value > 0


def _below_one(value: float) -> bool:
    return value < 1


def _not_one(value: float) -> bool:
    return value != 1


_UNIT = (0, 1, 0.01)
# fmt: off
BUILT_IN_STAGES = (
    StageKind(
        "temperature", "Temperature",
        Implementation(lambda: stages.temperature.scale, "masks all tokens but one at 0"),
        commutes_with=("top_k", "top_n_sigma"), letters="t",
        native=lambda lib, s: lib.llama_sampler_init_temp_ext(
            s["temperature"], 0 if s["mirostat"] else s["dynatemp_range"], s["dynatemp_exponent"]),
        parameters=(
            Parameter("temperature", "Temperature", 1.0,
                      "Higher evens out the odds; lower favours the likeliest.", (0, 3, 0.01), on=_not_one),
        ),
    ),
    StageKind(
        "min_p", "Min-p", Implementation(lambda: stages.thresholds.min_p),
        cuts=True, cuts_by_rank=True, commutes_with=("top_k",), letters="m",
        native=lambda lib, s: lib.llama_sampler_init_min_p(s["min_p"], s["min_keep"]),
        parameters=(
            Parameter("min_p", "Min-p", 0.0,
                      "Cuts tokens below this share of the likeliest one's odds.", (0, 1, 0.005), high=1, on=_positive),
        ),
    ),
    StageKind(
        "top_k", "Top-k", Implementation(lambda: stages.top_k.exactly, "keeps exactly k, and its sort settles ties"),
        cuts=True, cuts_by_rank=True, letters="k",
        native=lambda lib, s: lib.llama_sampler_init_top_k(s["top_k"]),
        parameters=(
            Parameter("top_k", "Top-k", 0,
                      "Keeps only this many of the likeliest tokens. 0 is off.", (0, 200, 1), low=-1, on=_positive),
        ),
    ),
    StageKind(
        "top_p", "Top-p", Implementation(lambda: stages.cumulative.top_p, "keeps the shortest prefix that reaches p"),
        cuts=True, letters="p",
        native=lambda lib, s: lib.llama_sampler_init_top_p(s["top_p"], s["min_keep"]),
        parameters=(
            Parameter("top_p", "Top-p", 1.0,
                      "Keeps the likeliest tokens that add up to this. 1 is off.", _UNIT, high=1, on=_below_one),
        ),
    ),
    StageKind(
        "adaptive_p", "Adaptive-p",
        Implementation(lambda: stages.adaptive.AdaptiveP,
                       "averages each pick's probability after the cuts, and leaves masked tokens out"),
        reorders=True, letters="aw",
        native=lambda lib, s: lib.llama_sampler_init_adaptive_p(s["adaptive_target"], s["adaptive_decay"], s["seed"]),
        parameters=(
            Parameter("adaptive_target", "Adaptive-p target", -1.0,
                      "Favours tokens near this probability. Far left is off.", (-0.01, 1, 0.01), low=-1, high=1,
                      on=lambda target: target >= 0),
            Parameter("adaptive_decay", "Decay", 0.9,
                      "How long adaptive-p remembers its past picks.", (0, 0.99, 0.01), high=0.99),
            Parameter("adaptive_tail", "Adaptive-p tail threshold", 30.0,
                      "Tokens this many logits below the best count as zero.", (5, 30, 0.1)),
            Parameter("adaptive_updt_w_cur", "Average after cuts", False,
                      "Feeds the average the probability after cuts, as llama.cpp does."),
        ),
    ),
    StageKind(
        "typ_p", "Typical-p",
        Implementation(lambda: stages.typical.typical,
                       "splits ties, and keeps tokens in an arbitrary order once any has probability 0"),
        cuts=True, reads_tail=True, reorders=True, letters="y",
        native=lambda lib, s: lib.llama_sampler_init_typical(s["typical_p"], s["min_keep"]),
        parameters=(
            Parameter("typical_p", "Typical-p", 1.0,
                      "Keeps tokens of typical surprise, up to this mass. 1 is off.", _UNIT, high=1, on=_below_one),
        ),
    ),
    StageKind(
        "top_n_sigma", "Top-n-sigma",
        Implementation(lambda: stages.sigma.masking,
                       "measures the tokens still in the running, and masks those that it cuts"),
        cuts=True, reads_tail=True, letters="sn",
        native=lambda lib, s: lib.llama_sampler_init_top_n_sigma(s["top_n_sigma"]),
        parameters=(
            Parameter("top_n_sigma", "Top-n-sigma", 0.0,
                      "Keeps logits within this many deviations of the best. 0 is off.", (0, 4, 0.05), low=-1,
                      on=_positive),
        ),
    ),
    StageKind(
        "xtc", "XTC", Implementation(lambda: stages.xtc.Xtc, "removes the top choices, whichever they are"),
        reorders=True, letters="x",
        native=lambda lib, s: lib.llama_sampler_init_xtc(
            s["xtc_probability"], s["xtc_threshold"], s["min_keep"], s["seed"]),
        parameters=(
            Parameter("xtc_probability", "XTC chance", 0.0,
                      "How often the top choices are removed. 0 is off.", _UNIT, high=1, on=_positive),
            Parameter("xtc_threshold", "XTC threshold", 0.1,
                      "Of the tokens above this, only the least likely stays.", (0, 0.5, 0.01), high=1),
        ),
    ),
    StageKind(
        "penalties", "Penalties", Implementation(lambda: stages.penalties.Penalties),
        reorders=True, reads_history=True, window="repeat_last_n", letters="e",
        native=lambda lib, s: lib.llama_sampler_init_penalties(
            s["size"], s["repeat_last_n"], s["repeat_penalty"], s["frequency_penalty"], s["presence_penalty"]),
        parameters=(
            Parameter("repeat_penalty", "Repetition penalty", 1.0,
                      "Shrinks the logits of recent tokens. 1 is off.", (1, 2, 0.01), low=0.01, on=_not_one),
            Parameter("presence_penalty", "Presence penalty", 0.0,
                      "Taken once from each recent token's logit.", (-2, 2, 0.05), low=-math.inf, on=bool),
            Parameter("frequency_penalty", "Frequency penalty", 0.0,
                      "Taken from a token's logit for each recent use.", (-2, 2, 0.05), low=-math.inf, on=bool),
            Parameter("repeat_last_n", "Penalty window", 64,
                      "How many recent tokens the penalties look at.", (0, 2048, 16), low=-1),
            Parameter("rep_pen_slope", "Penalty slope", 1.0,
                      "The share of the penalty for the window's older half.", _UNIT),
        ),
    ),
    StageKind(
        "presence", "Presence penalty", Implementation(lambda: stages.penalties.Presence),
        part_of="penalties", reorders=True, reads_history=True, window="repeat_last_n",
        commutes_with=("frequency", "dry", "no_repeat_ngram"),
    ),
    StageKind(
        "frequency", "Frequency penalty", Implementation(lambda: stages.penalties.Frequency),
        part_of="penalties", reorders=True, reads_history=True, window="repeat_last_n",
        commutes_with=("dry", "no_repeat_ngram"),
    ),
    StageKind(
        "no_repeat_ngram", "N-gram ban", Implementation(lambda: stages.penalties.NgramBan),
        reorders=True, reads_history=True, commutes_with=("penalties", "dry", "temperature"),
        parameters=(
            Parameter("no_repeat_ngram_size", "N-gram ban", 0,
                      "Bans any repeat of this many tokens. 0 is off.", (0, 10, 1), on=_positive),
        ),
    ),
    StageKind(
        "dry", "DRY", Implementation(lambda: stages.dry.Dry, "ends a phrase at any token that holds a breaker"),
        reorders=True, reads_history=True, window="dry_penalty_last_n", letters="d",
        native=lambda lib, s: lib.llama_sampler_init_dry(
            s["vocab"], s["dry_multiplier"], s["dry_base"], s["dry_allowed_length"], s["dry_penalty_last_n"],
            s["breakers"], len(s["breakers"])),
        parameters=(
            Parameter("dry_multiplier", "DRY strength", 0.0,
                      "Penalises tokens that extend a repeated phrase. 0 is off.", (0, 3, 0.05), on=_positive),
            Parameter("dry_base", "DRY base", 1.75,
                      "How fast the penalty grows with the repeat's length.", (1, 4, 0.05)),
            Parameter("dry_allowed_length", "DRY allowed length", 2,
                      "Repeats up to this many tokens go unpunished.", (1, 10, 1)),
            Parameter("dry_penalty_last_n", "DRY window", 64,
                      "How many recent tokens DRY searches.", (0, 4096, 16), low=-1),
            Parameter("dry_sequence_breakers", "DRY breakers", ("\n", ":", '"', "*"),
                      'Texts that end a phrase, as a JSON list: ["\\n", ":"].'),
        ),
    ),
    StageKind(
        "dynatemp", "Dynamic temperature", Implementation(lambda: stages.temperature.dynamic, "counts masked tokens"),
        part_of="temperature", reads_tail=True,
        parameters=(
            Parameter("dynatemp_range", "Dynamic temperature", 0.0,
                      "Temperature moves this far each way with uncertainty.", (0, 2, 0.05), on=_positive),
            Parameter("dynatemp_exponent", "Dynamic exponent", 1.0,
                      "Higher keeps a dynamic temperature low for longer.", (0.1, 4, 0.05)),
            Parameter("dynatemp_prescale", "Temperature before dynamic", 1.0,
                      "textgen applies this plain temperature as well.", (0.05, 3, 0.05), low=0.01),
        ),
    ),
    StageKind(
        "mirostat", "Mirostat", Implementation(lambda: stages.mirostat.Mirostat),
        cuts=True, reads_tail=True,
        native=lambda lib, s: (
            lib.llama_sampler_init_mirostat(s["size"], s["seed"], s["mirostat_tau"], s["mirostat_eta"], 100)
            if s["mirostat"] == 1
            else lib.llama_sampler_init_mirostat_v2(s["seed"], s["mirostat_tau"], s["mirostat_eta"])),
        parameters=(
            Parameter("mirostat", "Mirostat version", 0,
                      "Steers surprise to a target, replacing most stages. 0 is off.", (0, 2, 1), high=2, on=_positive),
            Parameter("mirostat_tau", "Mirostat target", 5.0,
                      "The surprise to aim for, in bits a token.", (0, 10, 0.1)),
            Parameter("mirostat_eta", "Mirostat rate", 0.1,
                      "How quickly mirostat corrects itself.", _UNIT),
        ),
    ),
    StageKind(
        "tfs_z", "Tail-free",
        Implementation(lambda: stages.cumulative.tail_free, "stops before the token that passes the mark"),
        cuts=True, reads_tail=True, letters="f",
        parameters=(
            Parameter("tfs_z", "Tail-free", 1.0,
                      "Cuts where the probabilities flatten out. 1 is off.", _UNIT, high=1, on=_below_one),
        ),
    ),
    StageKind(
        "top_a", "Top-a", Implementation(lambda: stages.thresholds.top_a),
        cuts=True,
        parameters=(
            Parameter("top_a", "Top-a", 0.0,
                      "Cuts below this times the top probability squared.", _UNIT, high=1, on=_positive),
        ),
    ),
    StageKind(
        "top_h", "Top-h", Implementation(lambda: stages.cumulative.top_h),
        cuts=True,
        parameters=(
            Parameter("top_h", "Top-h", 0.0,
                      "Keeps tokens up to this share of the entropy. 0 is off.", _UNIT, high=1, on=_positive),
        ),
    ),
    StageKind(
        "epsilon", "Epsilon cutoff", Implementation(lambda: stages.thresholds.epsilon),
        cuts=True,
        parameters=(
            Parameter("epsilon_cutoff", "Epsilon cutoff", 0.0,
                      "Cuts tokens below this probability. 0 is off.", (0, 0.01, 0.0001), high=0.999, on=_positive),
        ),
    ),
    StageKind(
        "eta", "Eta cutoff", Implementation(lambda: stages.thresholds.eta),
        cuts=True, reads_tail=True,
        parameters=(
            Parameter("eta_cutoff", "Eta cutoff", 0.0,
                      "Like epsilon, but lower when the model is unsure.", (0, 0.01, 0.0001), high=0.999, on=_positive),
        ),
    ),
    StageKind(
        "smoothing", "Smoothing", Implementation(lambda: stages.temperature.smooth),
        reorders=True,
        parameters=(
            Parameter("smoothing_factor", "Smoothing", 0.0,
                      "Evens out the top tokens and sinks the tail. 0 is off.", (0, 2, 0.01), on=_positive),
            Parameter("smoothing_curve", "Smoothing curve", 1.0,
                      "Above 1, the tail sinks faster still.", (1, 5, 0.05)),
        ),
    ),
    StageKind(
        "logit_bias", "Logit bias", Implementation(lambda: stages.bias.LogitBias),
        reorders=True,
        native=lambda lib, s: lib.llama_sampler_init_logit_bias(s["size"], len(s["biases"]), s["biases"]),
        parameters=(
            Parameter("logit_bias", "Logit bias", (),
                      'JSON pairs of token and bias; false bans: [[" the", -2], [13, false]].', on=bool),
            Parameter("ignore_eos", "Ban the end token", False,
                      "The reply runs on to its full length.", on=bool),
        ),
    ),
    StageKind(
        "top_3000", "Fixed top-3000", Implementation(lambda: stages.top_k.top_3000), cuts=True, cuts_by_rank=True,
    ),
    StageKind("greedy", "Greedy", Implementation(lambda: stages.top_k.greedy), cuts=True, cuts_by_rank=True),
)
CHAIN_PARAMETERS = (
    Parameter("min_keep", "Keep at least", 0,
              "A floor for top-p, min-p, typical-p and XTC.", (0, 20, 1)),
    Parameter("do_sample", "Sample at all", True,
              "When off, the likeliest token always wins."),
)
# fmt: on

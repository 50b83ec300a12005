"""Compiled loops over logits.

Sums run left to right in float32, as llama.cpp's do: their rounding decides where top-p and top-n-sigma cut.
Scans test a whole block at once, which compiles to vector instructions, and look inside only on a hit.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from samplers.data import Floats, Ints
from samplers.instructions import BLOCK, block_above, fused_multiply_add, trailing_zeros

F32 = np.float32
INVERSE_WIDTH, PEAK, SHARPNESS = F32(1) / F32(0.3), F32(5), F32(10)  # Of adaptive-p's curve.


def _compiler(**options: Any) -> Any:
    def compile_lazily(function: Any) -> Any:
        try:
            return njit(cache=True, error_model="numpy", **options)(function)
        except RuntimeError:  # Numba found no folder that it may write to, so each process compiles afresh.
            return njit(error_model="numpy", **options)(function)

    return compile_lazily


kernel = _compiler()
inlined = _compiler(inline="always")
reassociating = _compiler(fastmath={"reassoc", "contract", "nsz"})


@kernel
def peak(logits: Floats) -> float:
    """The largest logit, or NaN if there is one. Compared as integers, whose maximum vectorises."""
    bits = logits.view(np.int32)
    high, low = np.int32(-(2**31)), np.int32(0)
    for i in range(len(bits)):
        key = np.int32(bits[i] ^ np.int32(np.int32(bits[i] >> 31) & 0x7FFFFFFF))
        high, low = max(high, key), min(low, key)
    if low < -0x7F800001:  # Below −infinity lie the NaNs with their sign bit set.
        return math.nan
    return float(np.int32(high ^ ((high >> 31) & 0x7FFFFFFF)).view(F32))


@inlined
def _above(logits: Floats, start: int, floor: F32) -> int:
    """A bit for each logit of the block at `start` that is above `floor`."""
    if start + BLOCK <= len(logits):
        return block_above(logits, start, floor)
    bits = np.uint64(0)
    for j in range(len(logits) - start):
        bits |= np.uint64(logits[start + j] > floor) << np.uint64(j)
    return bits  # type: ignore[return-value]


@kernel
def indices_at_least(logits: Floats, floor: F32) -> Ints:
    if floor == -math.inf:
        return np.arange(len(logits), dtype=np.int32)
    found, count, floor = np.empty(len(logits), np.int32), 0, np.nextafter(floor, F32(-math.inf))
    for start in range(0, len(logits), BLOCK):
        bits = _above(logits, start, floor)
        while bits:
            found[count] = start + trailing_zeros(bits)
            count += 1
            bits &= bits - np.uint64(1)
    return found[:count].copy()


@kernel
def those_at_least(ids: Ints, logits: Floats, floor: float) -> tuple[Ints, Floats]:
    kept = indices_at_least(logits, F32(floor))
    kept_ids, kept_logits = np.empty(len(kept), np.int32), np.empty(len(kept), F32)
    for i in range(len(kept)):
        kept_ids[i], kept_logits[i] = ids[kept[i]], logits[kept[i]]
    return kept_ids, kept_logits


@inlined
def _sift(values: Floats, ids: Ints, hole: int, size: int, value: F32, token: int) -> None:
    """Sink the hole to a leaf of the min-heap, then raise `value` from there."""
    top = hole
    while 2 * hole + 1 < size:
        child = min(2 * hole + 2, size - 1)
        child -= values[child] > values[2 * hole + 1]
        values[hole], ids[hole] = values[child], ids[child]
        hole = child
    while hole > top and values[(hole - 1) >> 1] > value:
        parent = (hole - 1) >> 1
        values[hole], ids[hole] = values[parent], ids[parent]
        hole = parent
    values[hole], ids[hole] = value, token


@kernel
def heap_top(ids: Ints, logits: Floats, k: int) -> tuple[Ints, Floats]:
    """The k best, best first. A heap selection, so ties fall as they do in llama.cpp's partial sort."""
    values, tokens = logits[:k].copy(), ids[:k].copy()
    for parent in range(k // 2 - 1, -1, -1):
        _sift(values, tokens, parent, k, values[parent], tokens[parent])
    for start in range(k, len(logits), BLOCK):
        bits = _above(logits, start, values[0])
        while bits:
            i = start + trailing_zeros(bits)
            if logits[i] > values[0]:
                _sift(values, tokens, 0, k, logits[i], ids[i])
            bits &= bits - np.uint64(1)
    for size in range(k - 1, 0, -1):
        value, token = values[size], tokens[size]
        values[size], tokens[size] = values[0], tokens[0]
        _sift(values, tokens, 0, size, value, token)
    return tokens, values


@kernel
def lane_maxima(logits: Floats, lanes: int) -> Floats:
    """The best of every `lanes`-th logit. The k-th best of these is a floor under the k best logits."""
    best = logits[:lanes].copy()
    for start in range(lanes, len(logits) - lanes + 1, lanes):
        block = logits[start : start + lanes]
        for j in range(lanes):
            best[j] = block[j] if block[j] > best[j] else best[j]
    return best


@kernel
def sort_keys(logits: Floats, indices: Ints) -> Ints:
    """Integers that sort by falling logit, then rising index, with the index in their low half."""
    bits = logits.view(np.int32)
    keys = np.empty(len(indices), np.int64)
    for i in range(len(indices)):
        value = np.int64(bits[indices[i]])
        keys[i] = (~(value ^ ((value >> 31) & 0x7FFFFFFF)) << 32) | indices[i]
    return keys


@kernel
def exp_total(logits: Floats, best: F32) -> F32:
    """The float32 sum of exp(logit − best). Terms too small to change the running sum are never computed."""
    total, floor, doubled = F32(0), F32(-math.inf), F32(0)
    for start in range(0, len(logits), BLOCK):
        bits = _above(logits, start, floor)
        while bits:
            total += math.exp(logits[start + trailing_zeros(bits)] - best)
            bits &= bits - np.uint64(1)
        if total > doubled:
            power = math.frexp(total)[1]
            floor, doubled = F32(best + (power - 25) * math.log(2) - 0.01), F32(2.0**power)
    return total


@reassociating
def vector_exp_sum(logits: Floats, best: F32, tail: F32) -> float:
    """The same sum in any order, cut at `tail` ≤ 80, with an exponential that vectorises (good to 1e-6)."""
    total = 0.0
    for start in range(0, len(logits), 2048):  # Short float32 sums lose little.
        block, subtotal = logits[start : start + 2048], F32(0)
        for i in range(len(block)):
            gap = block[i] - best
            power = (gap if gap > -tail else -tail) * F32(1.442695041)
            whole = np.floor(power + F32(0.5))
            x = (power - whole) * F32(0.6931471806)
            series = F32(1 / 24) + x * (F32(1 / 120) + x * F32(1 / 720))
            series = F32(1) + x * (F32(1) + x * (F32(1 / 2) + x * (F32(1 / 6) + x * series)))
            two_to_whole = np.int32(np.int32(whole + F32(127)) << 23).view(F32)
            subtotal += series * two_to_whole if gap >= -tail else F32(0)
        total += float(subtotal)
    return total


@kernel
def softmax(logits: Floats) -> Floats:
    best, total = F32(peak(logits)), F32(0)
    probabilities = np.empty_like(logits)
    for i in range(len(logits)):
        probabilities[i] = math.exp(logits[i] - best)
        total += probabilities[i]
    for i in range(len(logits)):
        probabilities[i] /= total
    return probabilities


@kernel
def adaptive_transform(probabilities: Floats, target: float | F32) -> Floats:
    """The logit that adaptive-p gives each probability."""
    distance = np.abs((probabilities - target) * INVERSE_WIDTH)
    return PEAK - SHARPNESS * distance * distance / (F32(1) + distance)


@kernel
def adaptive_logits(logits: Floats, target: F32, revives_masked: bool) -> Floats:
    reshaped = adaptive_transform(softmax(logits), target)
    for i in range(0 if revives_masked else len(logits)):
        reshaped[i] = -math.inf if logits[i] == -math.inf else reshaped[i]
    return reshaped


@kernel
def nucleus_size(ranked: Floats, unranked: Floats, p: float, total: float) -> tuple[int, float]:
    """How many of the ranked logits reach mass p, or 0 if all fall short; and the total, to pass back in."""
    total32: F32 = F32(total) if total else exp_total(unranked, ranked[0])
    mass = F32(0)
    for i in range(len(ranked)):
        mass += F32(math.exp(ranked[i] - ranked[0])) / total32
        if mass >= F32(p):
            return i + 1, float(total32)
    return 0, float(total32)


@kernel
def ranked_count_at_least(ranked: Floats, offset: float) -> int:
    floor = ranked[0] + F32(offset)
    count = 1
    while count < len(ranked) and ranked[count] >= floor:
        count += 1
    return count


@kernel
def entropy(probabilities: Floats) -> float:
    total = F32(0)
    for p in probabilities:
        if p > 0:
            total -= p * F32(math.log(p))
    return float(total)


@kernel
def deviation(logits: Floats) -> float:
    """The population deviation of the unmasked logits, rounded at each step as llama.cpp rounds it."""
    total, count = F32(0), 0
    for logit in logits:
        if logit != -math.inf:
            total += logit
            count += 1
    mean, squares = total / F32(count), F32(0)
    for logit in logits:
        if logit != -math.inf:
            squares = fused_multiply_add(logit - mean, logit - mean, squares)
    return math.sqrt(squares / F32(count))


@reassociating
def deviation_bounds(logits: Floats) -> tuple[float, float]:
    """Bounds on `deviation`, from sums in any order, which are many times quicker than its own."""
    total = squares = count = 0.0
    for start in range(0, len(logits), 1024):
        block, subtotal, subsquares, subcount = logits[start : start + 1024], F32(0), F32(0), F32(0)
        for i in range(len(block)):
            live = block[i] != -math.inf
            value = block[i] if live else F32(0)
            subtotal, subsquares, subcount = subtotal + value, subsquares + value * value, subcount + F32(live)
        total, squares, count = total + float(subtotal), squares + float(subsquares), count + float(subcount)
    variance = max(squares / count - (total / count) ** 2, 0.0)
    # Each float32 addition is off by at most 2^−24 of the sum: `count` of them there, and up to 1,024 here.
    theirs, ours = 1.01 * (count + 8) * 2.0**-24, 3 * 1030 * 2.0**-24 * squares / count
    mean_slip = theirs**2 * squares / count
    return math.sqrt(max(variance - ours, 0.0) * (1 - theirs)), math.sqrt(
        (variance + ours + mean_slip) * (1 + 2 * theirs)
    )


@kernel
def pick(ids: Ints, logits: Floats, u: float) -> int:
    """The token at which the running sum of probabilities reaches u, or −1 if no logit is finite."""
    best = F32(peak(logits))
    if not math.isfinite(best):
        return -1
    sums = np.empty(len(logits))
    total = 0.0
    for i in range(len(logits)):
        total += math.exp(logits[i] - best)
        sums[i] = total
    i = 0
    while sums[i] < total * u or sums[i] == 0:
        i += 1
    return ids[i]


@kernel
def position(ids: Ints, token: int) -> int:
    """Where a token stands among `ids`, or −1."""
    if token < len(ids) and ids[token] == token:
        return token
    for at in range(len(ids)):
        if ids[at] == token:
            return at
    return -1


@kernel
def chance_of(ids: Ints, logits: Floats, token: int) -> float:
    at = position(ids, token)
    if at < 0:
        return 0.0
    best, total = F32(peak(logits)), 0.0
    for logit in logits:
        total += math.exp(np.float64(logit - best))
    return math.exp(np.float64(logits[at] - best)) / total


@kernel
def _floor_under(values: Floats, count: int, best: F32) -> F32:
    """A level below `best` that about `count` of the values are above, and no fewer unless they lie far down."""
    low, high = F32(best - 64), best
    for _ in range(14):
        middle, above = F32((low + high) / 2), np.int32(0)
        for i in range(len(values)):
            above = np.int32(above + (values[i] > middle))
        low, high = (middle, high) if above >= count else (low, middle)
    return low if low < best else np.nextafter(best, F32(-math.inf))


@kernel
def head(logits: Floats, stand_in: int, size: int) -> tuple[Ints, Floats, float, float]:
    """About `size` ids and logits above a floor, and the stand-in at it; the best logit; and the log of the total."""
    best = F32(peak(logits))
    floor = _floor_under(lane_maxima(logits, min(4 * size, len(logits))), size, best)
    above = indices_at_least(logits, np.nextafter(floor, F32(math.inf)))
    ids, values = np.full(len(above) + 1, stand_in, np.int32), np.full(len(above) + 1, floor, F32)
    for at in range(len(above)):
        ids[at], values[at] = above[at], logits[above[at]]
    return ids, values, float(best), float(best) + math.log(vector_exp_sum(logits, best, F32(80)))


@kernel
def clear_cut(given: Floats, ids: Ints, kept: Floats, is_ranked: bool) -> tuple[bool, int]:
    """Whether no tie had a part in what a cut kept, or in its order; and the highest id that it kept."""
    lowest, highest_id, is_clear = kept[0], ids[0], True
    for at in range(1, len(kept)):
        is_clear &= not is_ranked or kept[at] < kept[at - 1]
        lowest, highest_id = min(lowest, kept[at]), max(highest_id, ids[at])
    count = np.int32(0)
    for at in range(len(given)):
        count = np.int32(count + (given[at] >= lowest))
    return is_clear and count == len(kept), int(highest_id)


@kernel
def locate(ids: Ints, tokens: Ints) -> Ints:
    """Where each token stands among `ids`, or −1."""
    found = np.empty(len(tokens), np.int32)
    table, is_small = np.empty(0, np.int32), len(ids) * len(tokens) < 1 << 16
    for i, token in enumerate(tokens):
        if is_small or (token < len(ids) and ids[token] == token):
            found[i] = position(ids, token)
            continue
        if not len(table):
            table = np.full(tokens.max() + 1, -1, np.int32)
            for at, candidate in enumerate(ids):
                if candidate < len(table):
                    table[candidate] = at
        found[i] = table[token]
    return found


@kernel
def shifted(ids: Ints, logits: Floats, tokens: Ints, amounts: Floats) -> Floats:
    changed = logits.copy()
    for i, at in enumerate(locate(ids, tokens)):
        if at >= 0:
            changed[at] += amounts[i]
    return changed


@kernel
def suffix_matches(history: Ints) -> Ints:
    """For each token, how many tokens before it equal the end of the history (the Z-algorithm, backwards)."""
    backwards = history[::-1]
    size = len(history)
    lengths = np.zeros(size + 1, np.int32)
    left = right = 0
    for k in range(1, size):
        n = min(right - k, lengths[k - left]) if k < right else 0
        while k + n < size and backwards[n] == backwards[k + n]:
            n += 1
        lengths[k] = n
        if k + n > right:
            left, right = k, k + n
    return lengths[:0:-1].copy()

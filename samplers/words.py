"""Numbers and lists, as they stand in a sentence."""

from collections.abc import Sequence


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Sequence[str], joint: str = "and") -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} {joint} {items[-1]}"


def size_text(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.{int(1e5 <= size < 1e7)}f} MB"


def percent(share: float) -> str:
    """Never rounds a share up to all, or down to none."""
    if share != share:
        return "unknown"
    if 0 < share < 0.00005:
        return "<0.01%"
    if share > 0.99995:
        return "100%"
    if share == 0 or 0.1 <= share <= 0.99:
        return f"{share:.0%}"
    return f"{share:.1%}" if 0.01 <= share < 0.999 else f"{share:.2%}"


def styled(value: float | str | None, style: str = "") -> str:
    """A table's cell. NaN and None are numbers that cannot be known."""
    if value is None or value != value:
        return "unknown"
    if isinstance(value, str):
        return value
    if style == "%":
        return percent(value)
    return format(value, style or ("," if isinstance(value, int) else ".4g" if abs(value) < 1e4 else ",.0f"))


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.{0 if seconds >= 1e-5 else 1}f} µs"

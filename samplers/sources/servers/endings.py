"""How servers say that a reply is over, and why."""

from typing import Any, Literal

Ending = Literal["end", "stop", "length", "context", "failed"]
# Servers do not say which tokens end a reply. These are the names that llama.cpp takes for one.
END_TOKEN_NAMES = frozenset(
    name.encode()
    for name in (
        *("</s>", "<eos>", "<EOT>", "<end_of_turn>", "<end_of_utterance>", "<|im_end|>", "<|endoftext|>"),
        *("<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|end|>", "<|return|>", "<|call|>"),
    )
)
# Any other reason, such as "abort", "error" or "content_filter", is a failure.
_REASONS: dict[str, Ending] = {
    **dict.fromkeys(("stop", "eos", "eos_token", "end_turn", "tool_calls", "function_call"), "end"),
    **dict.fromkeys(("word", "stop_sequence"), "stop"),
    **dict.fromkeys(("length", "limit", "max_tokens"), "length"),
    "model_length": "context",
}


def is_last(chunk: dict[str, Any]) -> bool:
    return (
        chunk.get("stop") is True
        or bool(chunk.get("done"))
        or any(choice.get("finish_reason") for choice in chunk.get("choices", ()))
    )


def ending_of(last_chunk: dict[str, Any], entries: int, max_tokens: int) -> Ending:
    """`entries` counts the tokens that were listed. Where the server counts more, it left some out."""
    part = next(iter(last_chunk.get("choices", ())), last_chunk)
    counts = (
        part.get("tokens_predicted"),
        part.get("eval_count"),
        (last_chunk.get("usage") or {}).get("completion_tokens"),
    )
    is_full = max(entries, *(count or 0 for count in counts)) >= max_tokens
    flagged = next((reason for reason in ("eos", "word", "limit") if part.get(f"stopped_{reason}")), None)
    reason = part.get("finish_reason") or part.get("done_reason") or part.get("stop_type") or flagged
    ending = _REASONS.get(reason, "failed") if reason else "length" if is_full else "end"
    if ending == "end" and isinstance(part.get("stop_reason"), str):  # vLLM names the stop string that it met.
        return "stop"
    ran_out = (part.get("truncated") and reason != "eos") or (ending == "length" and not is_full)
    return "context" if ran_out else ending

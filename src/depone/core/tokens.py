"""Token counts without a tokenizer."""


def estimate_tokens(text: str) -> int:
    """On the high side: a token for each digit, as many tokenizers spend, and one for every three other bytes."""
    data = text.encode(errors="replace")
    others = len(data.translate(None, b"0123456789"))
    return len(data) - others + (others + 2) // 3

"""Token counts without a tokenizer."""

_WORD_OR_SPACE = b"".join(b" " if byte <= ord(" ") else b"w" for byte in range(256))


def estimate_tokens(text: str) -> int:
    """Overestimate the tokens: one for each digit, as many tokenizers use, and one for every three other bytes."""
    data = text.encode(errors="replace")
    others = len(data.translate(None, b"0123456789"))
    return len(data) - others + (others + 2) // 3


def fewest_tokens(text: str) -> int:
    """On the low side: a token for each word, or for every twelve bytes of text that has few spaces."""
    shape = text.encode(errors="replace").translate(_WORD_OR_SPACE)
    return max((b" " + shape).count(b" w"), shape.count(b"w") // 12)

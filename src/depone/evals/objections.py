"""Whether a critic's objection gives the writer something to act on."""

from depone.evals.words import overlap, stems

_VAGUE = stems("""
improve better fix mend revise rewrite rework redo change correct check review verify polish make please needs need
more less very bit some something overall general quality clear clearer clarity unclear good enough bad poor wrong
incorrect weak detail detailed accurate draft sentence text answer claim work try again up issue problem
""")
_QUOTED = 0.8


def names_a_fix(sentence: str, fix: str, draft: str) -> bool:
    """It points at words that are in the draft, and says something more particular than "improve this"."""
    return bool(stems(sentence)) and overlap(sentence, draft) >= _QUOTED and bool(stems(fix) - _VAGUE)

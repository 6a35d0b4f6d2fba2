"""What code can tell from the words of an English question."""

import re
import unicodedata

FUNCTION_WORDS = frozenset(
    """a an the this that these those each every any some all both other another such its his her their our your my
    i we you he she it they them him us me one someone anyone who whom whose which what when where why how there here
    am is are was were be been being do does did have has had will would shall should can could may might must
    of in on at to for from by with without within into onto over under about above below after before between during
    since until up out through per via as than and or but nor if unless because so while though although also then
    not no never only just very many much long often get gets got s t don doesn didn isn aren please tell""".split()  # noqa: SIM905
)
_GENERAL = """according allow amount big cost date deadline describe docs document explain fast find give handbook
    happen know large length limit list locate maximum mean minimum name need number policy price procedure process
    quick rate rule say soon summarize take time use window"""
_IDLE_WORK = re.compile(r"\bworks? (?=(?:in|at|for|on)\b)|^(how do.*) work\W*$", re.IGNORECASE)
"""In "Who works in Finance?" and "How do refunds work?", the subject is not work."""
_WORD = re.compile(r"[^\W_]+")
_ENDING = re.compile(r"(?<=\w{3})(?:ations?|ments?|ings?|ied|ies|ed|ers?|ly|al|[sey]){1,3}$")
_AUXILIARY = r"(?:am|is|are|was|were|do|does|did|have|has|had|will|would|shall|should|can|could|may|must)"
_ASKS = r"(?:who|what|when|where|which|why|how)\b"
_NEXT_QUESTION = re.compile(rf"(?<=\?)\s+(?=\S.*\?)|,? and (?={_ASKS}(?: \S+){{2}})", re.IGNORECASE)
_YES_OR_NO = re.compile(rf"(?:^|[,.] ){_AUXILIARY}(?:n['’]t|not)?\b(?!.*\b{_ASKS})", re.IGNORECASE)
_WANTS_A_PHRASE = re.compile(
    r"\b(?:who|whom|whose|what|when|where|which|how (?:many|much|long|often|old|far|soon|big|large|fast|quickly))\b",
    re.IGNORECASE,
)
_WANTS_AN_ACCOUNT = re.compile(
    r"\b(?:why|happen(?:s|ed)?|steps|difference)\b"
    rf"|\bwhat (?:if\b|{_AUXILIARY} .*\b(?:do|say)\b)",
    re.IGNORECASE,
)
_WANTS_AN_OVERVIEW = re.compile(
    r"\b(?:explain|describe|summari[sz]e|polic(?:y|ies)|rules|procedure|process)\b|\b(?:me|say|know) about\b"
    r"|\bhow (?:do|does) .* work\b",
    re.IGNORECASE,
)
_WANTS_AN_AMOUNT = re.compile(r"\bhow (?:many|much|long|old|far)\b", re.IGNORECASE)
_WANTS_A_TIME = re.compile(r"^when\b|\b(?:what|which) (?:year|date|day|time)\b", re.IGNORECASE)
_AMOUNT = re.compile(
    r"\d|\b(?:one|two|three|four|five|six|seven|eight|nine|ten|twelve|\w+teen|(?:twen|thir|for|fif|six)ty|hundreds?"
    r"|thousands?|dozens?|half|an? (?:hour|day|week|month|year)|next|same|free|unlimited|forever|until|no|none|all)\b",
    re.IGNORECASE,
)
_TIME = re.compile(
    r"\d|(?:day|night|week|month|year|quarter|hour|annual|dai|immediate)(?:s|ly)?\b|\b(?:if|when|whenever|once|after"
    r"|before|until|during|upon|for|time|never|tomorrow|noon|morning|evening|spring|summer|autumn|fall|winter|\w+uary"
    r"|march|april|may|june|july|august|\w+ember|october)\b",
    re.IGNORECASE,
)
_NEGATION = re.compile(r"\b(?:not|no|never|cannot|neither|nor|except|unless|without)\b|n['’]t\b", re.IGNORECASE)
_OVER_ALL_ROWS = re.compile(
    r"\b(?:total|sum|average|mean|median|most|least|fewest|(?:high|low|larg|small|bigg|cheap|long|short|fast|slow|old"
    r"|new|earli|lat)est|how many (?:rows|lines|times|entries|records))\b",
    re.IGNORECASE,
)


def stems(text: str) -> set[str]:
    """Its content words, cut so that most forms of one word are equal."""
    plain = "".join(char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char))
    found = (word for word in _WORD.findall(plain.casefold()) if word not in FUNCTION_WORDS)
    return {_ENDING.sub("", word)[:6] if word.isalpha() else word for word in found}


def subject(question: str) -> set[str]:
    """The stems that say what it is about. A file that answers it need not use words such as "limit" or "need"."""
    return stems(_IDLE_WORK.sub(r"\1", question)) - stems(_GENERAL) or stems(question)


def names(question: str) -> set[str]:
    """The stems of its proper names and codes. A question typed in capitals or title case shows none."""
    if not re.search(r"\b[a-z]{2}", question):
        return set()
    return stems(" ".join(re.findall(r"(?<=[^.?!:\s] )[A-Z][\w-]+|(?<=[A-Za-z][-_])\d+|\b[A-Za-z]+\d\w*", question)))


def parts(question: str) -> list[str]:
    """The questions in it, if it asks several."""
    found = [part for part in _NEXT_QUESTION.split(question) if stems(part)]
    return found[:3] if len(found) > 1 else [question]


def is_yes_or_no(question: str) -> bool:
    return _YES_OR_NO.search(question) is not None and not re.match(_ASKS, question, re.IGNORECASE)


def wants_an_account(question: str) -> bool:
    """Whether it asks for a reason, a rule or a way to do something, which may take several sentences."""
    return wants_an_overview(question) or _WANTS_AN_ACCOUNT.search(question) is not None


def wants_an_overview(question: str) -> bool:
    return _WANTS_AN_OVERVIEW.search(question) is not None


def could_answer(text: str, question: str) -> bool:
    """False if the question asks for an amount or a time, and the text has none."""
    kinds = ((_WANTS_AN_AMOUNT, _AMOUNT), (_WANTS_A_TIME, _TIME))
    return all(has.search(text) for wants, has in kinds if wants.search(question))


def wants_a_phrase(question: str) -> bool:
    """Whether a name, a date or an amount would answer it."""
    is_open = is_yes_or_no(question) or wants_an_account(question) or len(parts(question)) > 1
    return not is_open and _WANTS_A_PHRASE.search(question) is not None


def negates(text: str) -> bool:
    return _NEGATION.search(text) is not None


def over_all_rows(question: str) -> set[str]:
    """The stems of words, such as "total", that no one row of a table answers unless it says so itself."""
    return stems(" ".join(_OVER_ALL_ROWS.findall(question)))

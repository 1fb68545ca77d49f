"""Cutting text into the stems by which it is found."""

import re
import unicodedata
from collections import Counter
from functools import lru_cache

import regex
import snowballstemmer

_FILLER = {"a", "an", "and", "for", "i", "in", "is", "it", "of", "on", "or", "that", "the", "to", "we", "with"}
_MANNERS = """
    about also am any anything are as at be been but by can could d did do does from get give had has have hello help
    how if into just know let like ll looking m may me might my need our please provide re s should show so some
    something t tell than thank thanks their them there these they this those us ve want was were what when where
    which who why will would you your
"""
"""These say how something is asked for, and not what."""
_MOST_TERMS = 32
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]+")
_WORD = re.compile(r"[^\W_]+")
_MARKED_WORD = regex.compile(r"[\p{L}\p{N}\p{M}]+")
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]")
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def counted(text: str) -> Counter[str]:
    """Its words without case, accents or endings. Scripts that have no spaces are cut into characters and pairs."""
    if text.isascii():
        return Counter(_stem(word[:60]) for word in _WORD.findall(text.lower()) if word not in _FILLER)
    plain = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold())))
    words = (_stem(word[:60]) for word in _MARKED_WORD.findall(_UNSPACED.sub(" ", plain)) if word not in _FILLER)
    runs = _UNSPACED.findall(plain)
    return Counter(
        [*words, *(run[at : at + size] for run in runs for size in (2, 1) for at in range(len(run) - size + 1))]
    )


def stems(text: str) -> list[str]:
    return list(counted(text))


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    return str(snowballstemmer.stemmer("english").stemWord(word)) if word.isalpha() else word


def of_query(query: str) -> list[str]:
    """The stems that say what is wanted."""
    every, manners = stems(query), stems(_MANNERS)
    return ([each for each in every if each not in manners] or every)[:_MOST_TERMS]


def spaced(name: str) -> str:
    """`WeatherTool` and `weather_tool` read as two words."""
    return _CAMEL.sub(" ", name).replace("_", " ")


def whole(name: str) -> str:
    """The term by which a query matches a name exactly."""
    return "=" + " ".join(_MARKED_WORD.findall(unicodedata.normalize("NFKC", name).casefold()))

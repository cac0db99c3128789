"""Free text, such as titles and descriptions, as TF-IDF weights of its words."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

WORD = " has the word "
"""In the name of a feature, between its column and its word."""

# Scripts that put no spaces between words give a token for each character.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]{{2,}}")
_SIZE_OF_A_LOOK = 2000
_MOST_WORDS = 50_000


def is_free_text(texts: pd.Series) -> bool:
    """Whether cells mostly differ and hold several words, unlike categories, codes and links."""
    filled = texts[texts != ""]
    if filled.empty or 2 * filled.nunique() <= len(filled):
        return False
    sample = filled.iloc[:: 1 + len(filled) // _SIZE_OF_A_LOOK]
    is_phrase = [
        bool(re.search(rf"\s|[{_UNSPACED}]", text))
        and any(word.isalpha() for word in _TOKEN.findall(text))
        for text in sample
    ]
    return 2 * sum(is_phrase) > len(sample)


def word_weigher(texts: Sequence[str], pairs: bool = False) -> Any:
    """Fit scikit-learn's TF-IDF to the words that tell texts apart, or return None if none do.

    With `pairs`, two words in a row count as one more, and so does a word that one text has.
    """
    from sklearn.feature_extraction.text import TfidfVectorizer  # slow to import

    weigher = TfidfVectorizer(
        token_pattern=_TOKEN.pattern,
        ngram_range=(1, 1 + pairs),
        min_df=2 - pairs,
        max_df=0.9,
        max_features=_MOST_WORDS * (1 + 3 * pairs),
        sublinear_tf=True,
    )
    try:
        return weigher.fit(texts)
    except ValueError:  # no word is left
        return None

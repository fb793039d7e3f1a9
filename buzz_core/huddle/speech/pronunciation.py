"""English text as the phonemes that the voices were trained on.

Those are eSpeak's British ones. eSpeak is under the GPL, so they come from gruut's dictionary of
its American ones, and are converted.
"""

import re
import sqlite3
import unicodedata
from contextlib import closing

import inflect
from gruut_lang_en import get_lang_dir

_TOKEN = re.compile(
    r"\d+(?:,\d{3})*(?:\.\d+)*(?:st|nd|rd|th)?|[A-Za-z]+(?:'[a-z]+)?|[,.;:!?](?!\w)|[%&+=]"
)
_WORD_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z']+")
_SIGNS = {"%": "percent", "&": "and", "+": "plus", "=": "equals"}
_MAX_DIGITS = 9
_MIN_PIECE = 3
_NO_VOWEL = "(?![ˈˌ]?[aeiouɑɐɒɔəɛɜɪʊʌ])"
_TO_BRITISH = (
    *(("ʔn̩", "tən"), ("[ɾʔ]", "t"), ("æ", "a"), ("ᵻ", "ɪ"), ("ɚɹ?", "əɹ")),
    *(("oʊ", "əʊ"), ("oː", "ɔː"), ("ɔ(?![ːɪ])", "ɒ")),
    *((f"ɛɹ{_NO_VOWEL}", "eə"), (f"(?<![aeɔ])ɪɹ{_NO_VOWEL}", "iə")),
    *((f"(?<![aə])ʊɹ{_NO_VOWEL}", "ʊə"), (f"ɹ{_NO_VOWEL}", "")),
)
_ADDED = {
    **{"py": "pˈaɪ", "json": "dʒˈeɪsən", "yaml": "jˈæməl", "toml": "tˈɑːməl", "ok": "oʊkˈeɪ"},
    **{"async": "ˈeɪsɪŋk", "config": "kˈɑːnfɪɡ", "regex": "ɹˈɛdʒɛks", "auth": "ˈɔːθ"},
    **{"tmux": "tˈiːmʌks", "codex": "kˈoʊdɛks", "api": "ˌeɪpˌiːˈaɪ", "readme": "ɹˈiːdmiː"},
}
_ENDINGS = {"'s": "z", "s": "z", "ed": "d", "er": "ɚ", "ly": "li", "y": "i"}
_LETTER_A = "ˈeɪ"


class Pronouncer:
    def __init__(self) -> None:
        path = get_lang_dir() / "espeak" / "lexicon.db"
        with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as lexicon:
            rows = lexicon.execute("SELECT word, phonemes FROM word_phonemes WHERE pron_order = 0")
            self._words = {word: sounds.replace(" ", "") for word, sounds in rows} | _ADDED
        self._numbers = inflect.engine()

    def phonemes_of(self, text: str) -> str:
        """Return nothing for a text with no word that can be read."""
        plain = unicodedata.normalize("NFKD", text.replace("’", "'")).encode("ascii", "ignore")
        said = ""
        for token in _TOKEN.findall(plain.decode()):
            if token in ",.;:!?":
                said += token if said else ""
            else:
                said += "".join(f" {self._pronounce(word)}" for word in self._words_in(token))
        return said.strip()

    def _words_in(self, token: str) -> list[str]:
        if not token[0].isdigit():
            return (
                [token]
                if token.lower() in self._words
                else _WORD_PART.findall(_SIGNS.get(token, token))
            )
        whole, *decimals = token.replace(",", "").split(".")
        if decimals[1:]:  # A version.
            said = " point ".join(map(self._number, (whole, *decimals)))
        else:
            digits = (self._number(x) for each in decimals for x in each if x.isdigit())
            said = " ".join([self._number(whole), *(["point"] if decimals else []), *digits])
        return re.findall("[a-z]+", said)

    def _number(self, digits: str) -> str:
        if len(digits) > _MAX_DIGITS:
            return " ".join(self._number(x) for x in digits if x.isdigit())
        return str(self._numbers.number_to_words(digits))

    def _pronounce(self, word: str) -> str:
        lower = word.lower()
        is_acronym = word.isupper() and 1 < len(word) <= _MIN_PIECE and lower not in _ADDED
        sounds = None if is_acronym else self._words.get(lower) or self._from_pieces(lower)
        if sounds is None:
            sounds = " ".join(_LETTER_A if x == "a" else self._words[x] for x in lower if x != "'")
        elif "o" in lower:
            sounds = re.sub("ɑː(?!ɹ)", "ɒ", sounds)
        for american, british in _TO_BRITISH:
            sounds = re.sub(american, british, sounds)
        return sounds

    def _from_pieces(self, word: str) -> str | None:
        """Read an unknown word as the fewest known ones, as "pytest" is "py" and "test"."""
        best: dict[int, list[str]] = {0: []}
        for end in range(1, len(word) + 1):
            options = []
            for start, before in best.items():
                piece = word[start:end]
                ending = _ENDINGS.get(piece) if start and end == len(word) else None
                is_word = len(piece) >= _MIN_PIECE or piece in _ADDED or piece in ("re", "un")
                if sounds := ending or (self._words.get(piece) if is_word else None):
                    options.append([*before, sounds])
            if options:
                best[end] = min(options, key=len)
        return "".join(best[len(word)]) if len(word) in best else None

"""The organ table, and the matching of clinics' structure names to its TG-263 names."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import product

from igrt.core.organ_vocabulary import ARTICLES, GLAND_WORDS, INTERNATIONAL, VOCABULARIES
from igrt.errors import IgrtError


@dataclass(frozen=True)
class Organ:
    name: str
    """The TG-263 name, without a side."""
    is_paired: bool = False

    @property
    def structure_names(self) -> tuple[str, ...]:
        return (f"{self.name}_L", f"{self.name}_R") if self.is_paired else (self.name,)


PAROTID = Organ("Parotid", is_paired=True)
ORGANS = (
    PAROTID,
    Organ("Glnd_Submand", is_paired=True),
    Organ("Glnd_Lacrimal", is_paired=True),
    Organ("OpticNrv", is_paired=True),
    Organ("Cochlea", is_paired=True),
    Organ("Eye", is_paired=True),
    Organ("Lens", is_paired=True),
    Organ("Lung", is_paired=True),
    Organ("Kidney", is_paired=True),
    Organ("BrachialPlex", is_paired=True),
    Organ("Brainstem"),
    Organ("SpinalCord"),
    Organ("Bone_Mandible"),
    Organ("Larynx"),
    Organ("Esophagus"),
    Organ("Cavity_Oral"),
    Organ("Glnd_Thyroid"),
    Organ("OpticChiasm"),
)
DEFAULT_STRUCTURES = PAROTID.structure_names
"""What is contoured and scored unless the user chooses other structures."""

SEGMENTED_STRUCTURES = (*DEFAULT_STRUCTURES, "Brainstem", "SpinalCord", "Bone_Mandible")
"""What the segmenter contours."""

_UNDECOMPOSED_LETTERS = str.maketrans({"œ": "oe", "æ": "ae", "ø": "o", "ł": "l"})
_TRANSLITERATIONS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe"})


def normalise_name(name: str) -> str:
    """Return ``name`` trimmed, case-folded and in NFKC form. macOS can store accents as separate characters."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


@lru_cache(maxsize=4096)
def get_standard_name(name: str) -> str | None:
    """Return the TG-263 name if all of ``name`` is an alias, else None. ``Parotid_L_PRV`` is not an alias."""
    ignored_words = _list_spellings(f"{GLAND_WORDS} {ARTICLES}")
    spaced_name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", _remove_accents(name))
    words = re.findall(r"[^\s_.,()-]+", _remove_accents(spaced_name.casefold()))
    # A final "de" is not an article: it may abbreviate a side.
    words = [word for word in words[:-1] if word not in ignored_words] + words[-1:]
    if words and words[-1] in _list_spellings(GLAND_WORDS):
        words.pop()
    if not words:
        return None
    spellings = (f"{''.join(words[:-1])} {words[-1]}", f"{words[0]} {''.join(words[1:])}", "".join(words))
    aliases = _build_aliases()
    matches = (aliases.get(re.sub("gland(ula)?|glnd", "", spelling)) for spelling in spellings)
    return next(filter(None, matches), None)


def get_match_key(name: str) -> str:
    """Return a key that is equal for names of one structure. ``Parotid-PTV`` and ``Parotid+PTV`` differ."""
    return get_standard_name(name) or re.sub(r"[\s_]+", "_", normalise_name(name))


def parse_segmented_names(names: Sequence[str]) -> list[str]:
    """Return the TG-263 names of ``names``, or all that the segmenter contours if there are none."""
    for name in names:
        if get_standard_name(name) not in SEGMENTED_STRUCTURES:
            raise IgrtError(f"The segmenter cannot contour {name!r}. Choose from: {', '.join(SEGMENTED_STRUCTURES)}.")
    return list(dict.fromkeys(filter(None, map(get_standard_name, names)))) or list(SEGMENTED_STRUCTURES)


def _remove_accents(text: str) -> str:
    decomposed = unicodedata.normalize("NFKD", text).translate(_UNDECOMPOSED_LETTERS)
    return "".join(character for character in decomposed if not unicodedata.combining(character))


@cache
def _list_spellings(words: str) -> frozenset[str]:
    """Return each of ``words`` without accents, both plain and transliterated: ``druse`` and ``druese``."""
    return frozenset(_remove_accents(f"{words} {words.translate(_TRANSLITERATIONS)}").replace("-", "").split())


@cache
def _build_aliases() -> dict[str, str]:
    """Return TG-263 names by alias. In an alias, a space is a required separator between the organ and its side."""
    aliases: dict[str, str] = {}
    languages = VOCABULARIES.values()
    side_words = [
        _list_spellings(" ".join(each.left for each in languages)),
        _list_spellings(" ".join(each.right for each in languages)),
    ]
    for language, organ in product(languages, ORGANS):
        organ_words = _list_spellings(language.organs.get(organ.name, ""))
        if not organ.is_paired:
            aliases |= dict.fromkeys(organ_words, organ.name)
            continue
        international_words = _list_spellings(INTERNATIONAL.organs[organ.name])
        side_codes = (language.left_codes, language.right_codes)
        for name, words, codes in zip(organ.structure_names, side_words, side_codes, strict=True):
            for organ_word, word in product(organ_words, words):
                aliases[f"{organ_word} {word}"] = aliases[f"{word} {organ_word}"] = name
                # A short unseparated suffix may be an inflection: "Lunger" and "Parotider" are plurals.
                if len(word) > 3 or (language is INTERNATIONAL and word[0] in "lr") or word in ("l", "lt", "rt"):
                    aliases[organ_word + word] = aliases[word + organ_word] = name
            for code in codes.split():
                for organ_word in organ_words | international_words if len(code) > 1 else organ_words:
                    aliases[f"{organ_word} {code}"] = name
                    if len(code) > 1:  # a leading G may abbreviate "glande"
                        aliases[f"{code} {organ_word}"] = name
    return aliases

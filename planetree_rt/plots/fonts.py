"""Selects system fonts for the characters that matplotlib's default font lacks, such as CJK."""

from collections.abc import Iterable
from functools import cache

import matplotlib
from matplotlib import font_manager
from matplotlib.ft2font import FT2Font


def select_font_families(texts: Iterable[str]) -> list[str]:
    """Return the default families, then as many others as the characters of `texts` need."""
    families = list(matplotlib.rcParams["font.family"])
    default_font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    missing_characters = frozenset(
        character
        for character in set().union(*texts)
        if character.isprintable() and not default_font.get_char_index(ord(character))
    )
    return families + list(
        _find_fallback_families(missing_characters) if missing_characters else ()
    )


@cache
def _find_fallback_families(characters: frozenset[str]) -> tuple[str, ...]:
    # matplotlib's own font list is cached on disk, and omits fonts that were installed later.
    coverage: dict[str, tuple[font_manager.FontEntry, set[str]]] = {}
    for path in sorted(font_manager.findSystemFonts()):
        try:
            font = FT2Font(path)
            entry = font_manager.ttfFontProperty(font)
        except OSError, RuntimeError, NotImplementedError:
            continue  # unreadable, or a bitmap font
        # macOS's LastResort font maps every character to a placeholder.
        if "lastresort" not in entry.name.replace(" ", "").lower():
            coverage[path] = entry, {each for each in characters if font.get_char_index(ord(each))}

    families, missing_characters = [], set(characters)
    while coverage:
        path = max(coverage, key=lambda path: len(coverage[path][1] & missing_characters))
        entry, covered_characters = coverage.pop(path)
        if not covered_characters & missing_characters:
            break
        font_manager.fontManager.addfont(path)
        families.append(entry.name)
        missing_characters -= covered_characters
    return tuple(families)

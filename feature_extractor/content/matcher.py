"""Turns the phrases into Aho-Corasick automata, so that a match does not depend on where segments end."""

from collections import deque

import numpy as np

from feature_extractor.content.signs import OPENINGS, PHRASES, Dialect, Phrases

_SETS = {
    (dialect, side): phrases
    for dialect, sides in {Dialect.UNKNOWN: OPENINGS, **PHRASES}.items()
    for side, phrases in enumerate(sides)
}
_ALPHABET = sorted(
    {letter for phrases in _SETS.values() for texts in phrases.values() for letter in "".join(texts)}
)
_SYMBOLS = {letter: number for number, letter in enumerate(_ALPHABET, start=1)}


def _automaton(phrases: Phrases, moves: list[list[int]], found: list[int]) -> int:
    """Append the states of one automaton, and return its state at the start of a line."""
    root = len(moves)
    children: dict[int, dict[int, int]] = {root: {}}
    found.append(0)
    for meaning, texts in phrases.items():
        for text in texts:
            state = root
            for letter in text:
                state = children[state].setdefault(_SYMBOLS[letter], len(found))
                if state == len(found):
                    children[state] = {}
                    found.append(0)
            found[state] |= int(meaning)
    moves += [[root] * (len(_SYMBOLS) + 1)] * len(children)
    waiting = deque([(root, root)])
    while waiting:
        state, fallback = waiting.popleft()
        inherited = moves[fallback]
        moves[state] = inherited.copy()
        found[state] |= found[fallback]
        for symbol, child in children[state].items():
            moves[state][symbol] = child
            waiting.append((child, inherited[symbol]))
    return moves[root][_SYMBOLS["\n"]]


_moves: list[list[int]] = [[0] * (len(_SYMBOLS) + 1)]  # state 0 means "at the start"
_found = [0]
LINE_START = np.zeros((len(Dialect), 2), np.int16)
for _place, _phrases in _SETS.items():
    LINE_START[_place] = _automaton(_phrases, _moves, _found)

SYMBOL = np.array(
    [_SYMBOLS.get(chr(byte).lower() if 32 <= byte < 127 else "\n", 0) for byte in range(256)], np.uint8
)
NEXT_STATE = np.array(_moves, np.int16)
FOUND = np.array(_found, np.int32)

"""Fixed sample texts: to check each fast path against the model's own output, and to measure a model's spread."""

import numpy as np

CALIBRATION = [
    "How do I reset my password?",
    "Die Rechnung wurde zweimal abgebucht, bitte erstatten Sie den Betrag.",
    "今天的天气很好，我们去公园散步。",
    "def add(a, b): return a + b  # 42",
    "The committee met on 3 May 2021 to review the budget, and approved funding for two new laboratories.",
    "Поезд отправляется в восемь утра.",
]
PROBES = [
    "cat",
    "dog",
    "Which vitamins does the liver store?",
    "El museo cierra los lunes, pero abre hasta las nueve los viernes.",
    "  Line one\n\n\tLINE TWO, with  spaces and an emoji 🙂\n",
    "این کتاب را دیروز از کتابخانه گرفتم.",
    "Error 0x80070005: access denied while writing C:\\Temp\\setup.log",
    "A river that floods every spring leaves silt on the plain, and farmers there need no fertiliser. " * 8,
]
AWKWARD = [
    " a  b   c\td \n e\n\nf\r\ng. \r\n\n h ",
    "it's 'quoted' , (x) 12 345 6.7 - -- / a/\n/ b #tag $5 100 % ... !",
    "ΟΔΟΣ Σ ΟΔΟΣ\nİstanbul ﬁn é e\u0301 \u0301e \u00a0 a\u00a0b \u3000 a\u200b \u200bb \u00ad \ufeff",
    "a \x00 \x0c \x85 ▁ ▁a",
    "中文 文本。\n日本語 の テキスト ไทย 한국어 हिन्दी 🙂 👩\u200d🔬 " + "x" * 120,
]
"""Where tokenising word by word could go wrong."""

_TOLERANCE = {"fp32": 0.002, "fp16": 0.03, "bf16": 0.15, "int8": 0.25}

UNRELATED_SENTENCES = [
    "How do I reset my password?",
    "The train leaves in an hour.",
    "What is the best way to learn Spanish?",
    "A woman is slicing an onion.",
    "Why do cats purr?",
    "The company laid off many workers.",
    "I would like my money back.",
    "Heavy rain flooded the village.",
    "How can I lose weight quickly?",
    "My laptop will not turn on.",
    "Children are playing in the park.",
    "Which planet is the largest?",
    "The museum is closed on holidays.",
    "The team won the championship.",
    "Where can I buy cheap flights?",
    "Smoking causes lung cancer.",
    "How do I sort a list in Python?",
    "The senate passed the budget.",
    "He plays the violin very well.",
    "When will my order arrive?",
]


LONE_WORDS = "Ladder velvet Tuesday Glacier invoice Kissen otoño ветер 铅笔 orbit Saddle whisper".split()


def agree(found: np.ndarray, expected: np.ndarray, precision: str) -> bool:
    """Whether outputs are close enough to the expected ones, relative to how much those differ from each other."""
    spread = np.linalg.norm(expected - expected.mean(axis=0))
    return found.shape == expected.shape and bool(np.linalg.norm(found - expected) <= _TOLERANCE[precision] * spread)

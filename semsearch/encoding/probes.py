"""Varied sentences with which an export is calibrated and checked."""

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
    "A river that floods every spring leaves silt on the plain, and farmers there need no fertiliser. " * 4,
]

"""Write a number as a spreadsheet's format shows it: 0.075 as 7.5%, and 2134 as 02134."""

import operator
import re
from decimal import ROUND_HALF_UP, Context, Decimal

_SECTION = re.compile(r'(?:"[^"]*"|\\.|[^;])+')
_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|General|[0#?,.]*[0#?][0#?,.]*(?:[eE][-+]0+)?|.', re.IGNORECASE)
_CONDITION = re.compile(r"\[(<=?|>=?|=)(-?[\d.]+)\]")
_SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq}
_IS_DIGITS = re.compile(r"[,.]*[0#?]").match
_IS_OTHER_VALUE = re.compile(r"%|^\D*0\d|\d[-) ]+\d").search
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)


class Shown:
    """A number of a workbook, together with the text that its cell shows."""

    text: str

    @property
    def reads_differently(self) -> bool:
        """Whether the text is more than the number rounded: a percentage, or a code such as 02134 or 555-0100."""
        return bool(_IS_OTHER_VALUE(self.text))


class _ShownInt(Shown, int):
    pass


class _ShownFloat(Shown, float):
    pass


def shown_as(number: float, text: str) -> Shown:
    shown = _ShownInt(number) if isinstance(number, int) else _ShownFloat(number)
    shown.text = text
    return shown


def formatted(number: float, format: str) -> str | None:
    """Apply a number format of Excel's. Return None for one that is not understood, such as a fraction."""
    sections = _SECTION.findall(format) or ["General"]
    if _CONDITION.search(format):
        tests = ((section, _CONDITION.search(section)) for section in sections)
        place = next((n for n, (_, test) in enumerate(tests) if not test or _SIGNS[test[1]](number, float(test[2]))), 0)
    else:
        place = 1 if number < 0 and len(sections) > 1 else 2 * (number == 0 and len(sections) > 2)
    tokens = _TOKEN.findall(sections[place])
    value, fields = Decimal(repr(abs(number))) * 100 ** tokens.count("%"), list(filter(_IS_DIGITS, tokens))
    if "/" in tokens or (len(fields) > 1 and not set("".join(fields)) <= {"0", "#"}):
        return None
    digits = _spread_digits(value, fields) if len(fields) > 1 else [_number(value, field) for field in fields]
    pieces = (digits.pop(0) if _IS_DIGITS(token) else _literal(token, abs(number)) for token in tokens)
    is_marked = place == 1 and not _CONDITION.search(format) and '"' in sections[place]  # As with "CR".
    has_sign = is_marked or (place > 0 and any(token[-1] in "-(" and token[0] != "_" for token in tokens))
    return "-" * (number < 0 and not has_sign) + "".join(pieces).strip()


def _number(value: Decimal, field: str) -> str:
    field, is_scientific, exponent = field.upper().partition("E")
    value /= 1000 ** (len(field) - len(field := field.rstrip(",")))
    whole, _, fraction = field.partition(".")
    if is_scientific:
        mantissa, _, power = f"{float(value):.{len(fraction)}E}".partition("E")
        return f"{mantissa}E{int(power):+0{len(exponent)}}"
    rounded = _ROUNDING.quantize(value, Decimal(1).scaleb(-len(fraction)))
    before, _, after = f"{rounded:{',' * (',' in whole)}f}".partition(".")
    after = after.rstrip("0").ljust(fraction.count("0"), "0")
    return before.removeprefix("0").zfill(whole.count("0")) + f".{after}" * bool(after)


def _spread_digits(value: Decimal, fields: list[str]) -> list[str]:
    """Fill several groups of digits from the right, as in a telephone number."""
    digits, groups = f"{value:.0f}".zfill("".join(fields).count("0")), []
    for field in reversed(fields[1:]):
        digits, group = digits[: -len(field)], digits[-len(field) :]
        groups.append(group)
    return [digits, *reversed(groups)]


def _literal(token: str, number: float) -> str:
    if token.lower() in ("general", "@"):
        return str(number)
    if token.startswith("["):  # A currency, as in [$€-407]; or else a colour or a condition.
        return token[2:-1].partition("-")[0] if token.startswith("[$") else ""
    return "" if token[0] in "_*" else token.strip('"').removeprefix("\\")

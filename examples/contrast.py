"""Make triplets that teach negation, opposites and who does what, from any English sentences.

    python examples/contrast.py sentences.txt > contrast.jsonl

Each negative is its anchor with one small edit that changes the meaning. Each positive has two edits that cancel out,
so that a model cannot go by the count of shared words. The rules and the list of opposites were written by a model, and
the triplets are model-labelled: "not cold" is taken for "hot", which it need not be.
"""

import json
import random
import re
import sys
from pathlib import Path

OPPOSITES = """
able unable, absent present, acceptable unacceptable, accurate inaccurate, active inactive, afraid fearless, alive dead,
asleep awake, available unavailable, aware unaware, bad good, beautiful ugly, better worse, big small, bitter sweet,
boring interesting, brave cowardly, bright dark, busy idle, calm nervous, careful careless, certain uncertain,
cheap expensive, clean dirty, clear unclear, clever stupid, close far, closed open, cold hot, comfortable uncomfortable,
common rare, complete incomplete, complicated simple, conscious unconscious, cool warm, correct incorrect, crazy sane,
cruel kind, dangerous safe, deep shallow, different identical, difficult easy, direct indirect, drunk sober, dry wet,
early late, effective ineffective, empty full, equal unequal, fair unfair, fake real, false true, familiar unfamiliar,
famous unknown, fast slow, fat thin, finished unfinished, foolish wise, formal informal, fortunate unfortunate,
fresh stale, friendly hostile, funny serious, generous stingy, glad sorry, guilty innocent, happy sad, happy unhappy,
hard easy, hard soft, harmful harmless, healthy sick, heavy light, helpful unhelpful, high low, honest dishonest,
hopeful hopeless, huge tiny, ill well, important unimportant, impossible possible, large small, lazy diligent,
legal illegal, likely unlikely, logical illogical, long short, loose tight, loud quiet, loyal disloyal, lucky unlucky,
married single, mature immature, narrow wide, nasty nice, natural artificial, necessary unnecessary, negative positive,
new old, normal abnormal, normal strange, old young, optional required, ordinary special, patient impatient,
perfect imperfect, permanent temporary, pleasant unpleasant, polite rude, poor rich, popular unpopular,
powerful powerless, prepared unprepared, pretty ugly, private public, proud ashamed, ready unready,
reasonable unreasonable, relevant irrelevant, reliable unreliable, responsible irresponsible, right wrong, rough smooth,
safe unsafe, satisfied dissatisfied, sharp blunt, short tall, smart dumb, stable unstable, strong weak,
successful unsuccessful, sure unsure, terrible wonderful, thick thin, tired rested, useful useless, usual unusual,
valid invalid, valuable worthless, visible invisible, welcome unwelcome, willing unwilling
"""
PAIRS = [pair.split() for pair in OPPOSITES.split(",")]
OPPOSITE = {one: other for pair in PAIRS for one, other in (pair, pair[::-1])}
DESCRIPTION = re.compile(
    rf"(?P<verb>\b(?:am|is|are|was|were)|['’](?:m|re|s))(?P<not>n['’]t| not)? (?P<word>{'|'.join(OPPOSITE)})\b"
)
PRONOUNS = {"i": "me", "he": "him", "she": "her", "we": "us", "they": "them", "you": "you"}
DEED = re.compile(rf"(?i)({'|'.join(PRONOUNS)}) (\w+ed) ({'|'.join(PRONOUNS.values())})\b(.*)")
LONGEST, VARIANTS = 100, 8


def descriptions(sentence, rng):
    """Negate a description, and put its opposite in. Further opposites take turns in the same sentence."""
    if not (found := DESCRIPTION.search(sentence)):
        return

    def saying(word, is_negated):
        can_contract = found["verb"] in ("is", "are", "was", "were") and rng.random() < 0.5
        negation = ("n't" if can_contract else " not") if is_negated else ""
        return f"{sentence[: found.start()]}{found['verb']}{negation} {word}{sentence[found.end() :]}"

    for word, opposite in [
        (found["word"], OPPOSITE[found["word"]]),
        *(rng.sample(own, 2) for own in rng.sample(PAIRS, VARIANTS)),
    ]:
        is_negated = rng.random() < 0.5
        negatives = [saying(word, not is_negated), saying(opposite, is_negated)]
        yield saying(word, is_negated), saying(opposite, not is_negated), negatives


def deeds(sentence):
    """Swap who does something and to whom. The passive voice swaps them back."""
    if (found := DEED.fullmatch(sentence)) and PRONOUNS[doer := found[1].lower()] != found[3].lower():
        other = next(name for name in PRONOUNS if PRONOUNS[name] == found[3].lower()).capitalize()
        passive = f"{other} {'was' if other in ('I', 'He', 'She') else 'were'} {found[2]} by {PRONOUNS[doer]}{found[4]}"
        yield sentence, passive, [f"{other} {found[2]} {PRONOUNS[doer]}{found[4]}"]


def contrasts(sentences, seed=0):
    rng = random.Random(seed)
    for sentence in dict.fromkeys(own.strip() for own in sentences if len(own) <= LONGEST):
        for anchor, positive, negatives in (*descriptions(sentence, rng), *deeds(sentence)):
            yield {"anchor": anchor, "positive": positive, "negative": negatives}


if __name__ == "__main__":
    for row in contrasts(line for name in sys.argv[1:] for line in Path(name).read_text("utf-8-sig").splitlines()):
        print(json.dumps(row))

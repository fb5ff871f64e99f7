"""What goes into a step: held-out rows, batches, negatives, losses and gradients."""

import pytest
import torch
from sentence_transformers.sentence_transformer import losses

from semsearch.encoding.models.identity import Model
from semsearch.encoding.networks.loading import load_encoder
from semsearch.sources.labelled.examples import Example, Examples
from semsearch.training.fit.defaults import gpu_batch_size, settled, with_cpu_precision
from semsearch.training.fit.learner import Learner
from semsearch.training.fit.losses import BatchLoss
from semsearch.training.fit.negatives import Positives, with_hard_negatives
from semsearch.training.settings import Settings
from tests.helpers import MINILM, NOTES, build_tiny_model, filler

TEXTS = list(NOTES.values())
FAQ = Examples("faq", "pairs", [Example(f"question {n}", f"answer {n % 5}") for n in range(200)])


def load(folder):
    return Learner("tiny", load_encoder("tiny", folder, False))


def gradients(model, loss):
    model.zero_grad()
    loss.backward()
    return torch.cat([weight.grad.flatten() for weight in model[0].model.encoder.parameters()])


def test_neither_a_known_positive_nor_a_repeat_counts_as_a_negative():
    rows = FAQ.rows[:32]
    ignored = Positives([FAQ]).false_negatives([row.anchor for row in rows], [row.partner for row in rows])
    for row, own in zip(rows, ignored, strict=True):
        counted = [other.partner for other, is_ignored in zip(rows, own, strict=True) if not is_ignored]
        assert sorted(counted) == [f"answer {n}" for n in range(5)], row


@pytest.mark.parametrize("pooling", ["mean", "cls"])
@pytest.mark.parametrize("memory", [10**6, 0])
def test_packed_and_cached_gradients_are_those_of_sentence_transformers(tmp_path, pooling, memory):
    learner = load(build_tiny_model(tmp_path / "model", pooling))
    learner._tokens_in_memory, model = memory, learner.model
    data = Examples(
        "x", "triplets", [Example(*texts[:2], 1, texts[2:]) for texts in zip(NOTES, TEXTS, filler(5), strict=True)]
    )
    ours = BatchLoss(learner, Positives([data]), Settings(scale=20), 1)("mnrl", data, data.rows)
    columns = [model.preprocess(list(column)) for column in zip(*(row.texts for row in data.rows), strict=True)]
    theirs = losses.CachedMultipleNegativesRankingLoss(model, mini_batch_size=2)(columns, None)
    assert ours.item() == pytest.approx(theirs.item(), rel=1e-3)
    assert torch.allclose(gradients(model, ours), gradients(model, theirs), rtol=1e-2, atol=1e-4)


@pytest.mark.parametrize("loss", ["mnrl", "triplet"])
def test_rows_with_any_number_of_negatives_are_all_used(tiny_model, loss):
    learner, seen = load(tiny_model), {}
    rows = [Example(n, NOTES[n], 1, tuple(filler(count, count))) for n, count in (("tea", 0), ("owl", 1), ("tax", 4))]
    data, embed = Examples("x", "triplets", rows), learner.embed
    learner.embed = lambda texts: seen.setdefault("vectors", embed(texts).detach().requires_grad_())
    BatchLoss(learner, Positives([data]), Settings(margin=2), 1)(loss, data, rows).backward()
    assert seen["vectors"].grad.norm(dim=1).count_nonzero() == 3 + 3 + 5


def test_hard_negatives_are_close_but_not_likely_matches():
    answer, repeat = "Owls hunt mice at night.", "Owls hunt mice at night!"
    other_answer, hard = "Owls eat small rodents.", "Eagles catch fish in lakes."
    rows = [Example("What do owls eat?", answer), Example("What do owls eat?", other_answer)]
    data = Examples("x", "retrieval", rows, corpus=[answer, repeat, other_answer, hard, NOTES["tax"]])
    learner = load(Model.resolve(MINILM).files())
    mined = with_hard_negatives(data, 1, learner, Positives([data]), learner.spread())
    assert [row.negatives for row in mined.rows] == [(hard,), (hard,)]


@pytest.mark.parametrize(
    ("rows", "gigabytes", "epochs", "expected"),
    [(5000, 80, 1, 32), (30_000, 80, 1, 128), (30_000, 80, 0.5, 64), (300_000, 80, 1, 512), (300_000, 0.05, 1, 128)],
)
def test_a_gpus_batch_grows_with_the_data_and_the_card(tiny_model, rows, gigabytes, epochs, expected):
    data = Examples("x", "pairs", [Example("one two", "three four")] * rows)
    assert gpu_batch_size([data], load(tiny_model), gigabytes * 1e9, epochs) == expected


@pytest.mark.parametrize(("rows", "epochs"), [(200, (8, 8)), (2000, (1, 3)), (10_000, (1, 2)), (20_000, (1, 1))])
def test_translations_get_more_steps_and_faster_word_embeddings(tiny_model, rows, epochs):
    sets, learner = [Examples("pairs", "pairs", [Example("a", "b")] * rows)], load(tiny_model)
    plain, translations = (settled(Settings(), sets, learner, distils=own) for own in (False, True))
    assert (plain.epochs, translations.epochs) == epochs
    assert translations.embedding_lr > 4 * plain.embedding_lr


@pytest.mark.parametrize(
    ("flag", "asked", "expected"),
    [("amx_bf16", "auto", "bf16"), ("amx_bf16", "fp32", "fp32"), ("avx2", "auto", "auto")],
)
def test_a_cpu_trains_in_bf16_only_if_it_has_the_instructions(monkeypatch, flag, asked, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": False, flag: True})
    assert with_cpu_precision(Settings(precision=asked), "cpu").precision == expected

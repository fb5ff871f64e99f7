"""The packed forward pass and the torch runtime, against sentence-transformers, on the CPU and on any GPU."""

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer
from sentence_transformers.util import batch_to_device
from transformers import AutoConfig, AutoModel, AutoTokenizer

from semsearch.encoding.base import in_order
from semsearch.encoding.models.identity import Model
from semsearch.encoding.networks import network as networks
from semsearch.encoding.networks import packed
from semsearch.encoding.networks.loading import load_encoder
from semsearch.encoding.networks.network import SentenceNetwork
from semsearch.encoding.runtimes.torch_runtime import TorchRuntime
from semsearch.encoding.tokens import Tokenizer
from semsearch.training.fit.learner import Learner
from semsearch.training.settings import Settings
from tests.helpers import MINILM, NOTES, filler

TEXTS = [*NOTES.values(), "x", "a [PAD] in the text", " ".join(filler(9)), "数据库备份"]
SHAPE = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "pad_token_id": 0,
}
FAMILIES = {
    "bert": {"initializer_range": 0.1},
    "xlm-roberta": {"initializer_range": 0.1, "type_vocab_size": 1},
    "modernbert": {"initializer_range": 0.1, "local_attention": 8},
    "mpnet": {"initializer_range": 0.1, "pad_token_id": 1},
}
HEADS = [("cls", True), ("mean", True), ("mean", False), ("cls", False), ("max", True), ("weightedmean", True)]
HEADS += [("lasttoken", True), (("cls", "mean_sqrt_len_tokens"), True)]


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """Small models with random weights, which show a mistake in any layer."""
    tokenizer = AutoTokenizer.from_pretrained(Model.resolve(MINILM).files())

    def build(family, pooling="mean", include_prompt=True):
        torch.manual_seed(0)
        folder = tmp_path_factory.getbasetemp() / family
        if not folder.exists():
            config = AutoConfig.for_model(family, vocab_size=len(tokenizer), **SHAPE | FAMILIES[family])
            AutoModel.from_config(config).save_pretrained(folder)
            tokenizer.save_pretrained(folder)
        pool = Pooling(64, pooling, include_prompt=include_prompt)
        body = Transformer(str(folder), max_seq_length=256, model_kwargs={"use_kernels": False})
        modules = [body, pool, Dense(pool.get_embedding_dimension(), 48)]
        return SentenceTransformer(
            modules=modules, prompts={"query": "find this: ", "document": "", "text": ""}, device="cpu"
        ).eval()

    return build


def run(model, devices, half, texts=TEXTS):
    tokenizer = Tokenizer.of_model(model.tokenizer)
    runtime = TorchRuntime(SentenceNetwork(model), tokenizer, devices, half)
    tokens = tokenizer.framed(tokenizer.ids(model.prompts["query"] + text for text in texts), texts)
    return in_order(runtime.run([tokens], "query")), runtime._replicas[0]


def lowest_cosine(model, found, texts=TEXTS):
    return (found * model.encode_query(texts, normalize_embeddings=True, device="cpu")).sum(axis=1).min()


def fastest(family, device):
    return networks.padded if family == "mpnet" else networks.packed if device == "cpu" else networks.flash


@pytest.mark.parametrize("head", HEADS, ids=str)
@pytest.mark.parametrize("family", FAMILIES)
def test_vectors_are_those_of_sentence_transformers(build, family, head, device):
    model = build(family, *head)
    found, replica = run(model, [device], half=device == "cuda")
    assert (replica._forward, replica._half) == (fastest(family, device), device == "cuda")
    assert lowest_cosine(model, found) > (0.999999 if device == "cpu" else 0.9999)


@pytest.mark.parametrize(("memory", "half"), [(10**6, False), (40, False), (10**6, True), (40, True)])
@pytest.mark.parametrize("head", HEADS[:3], ids=str)
@pytest.mark.parametrize("family", FAMILIES)
def test_gradients_are_those_of_sentence_transformers(build, family, head, memory, half, device):
    model = build(family, *head).to(device)
    learner, target = Learner(family, model, "bf16" if half else "fp32"), torch.randn(len(TEXTS), 48).to(device)
    learner._tokens_in_memory = memory

    def gradients(vectors):
        model.zero_grad()
        (vectors * target).sum().backward()
        return torch.cat([weight.grad.flatten() for weight in model.parameters() if weight.grad is not None])

    ours = gradients(learner.embed([(text, "query") for text in TEXTS]))
    features = batch_to_device(dict(model.preprocess(TEXTS, prompt=model.prompts["query"])), device)
    theirs = gradients(model(features)["sentence_embedding"])
    assert learner._pass is fastest(family, device if half else "cpu")
    assert (ours - theirs).norm() < (0.05 if half else 1e-4) * theirs.norm()


def test_recomputing_a_batch_replays_its_dropout(build, device):
    learner = Learner("bert", build("bert").to(device), "fp32" if device == "cpu" else "bf16")
    learner.model.train()
    found = []
    for learner._tokens_in_memory in (10**6, 0):
        learner.model.zero_grad()
        torch.manual_seed(1)
        learner.embed([(TEXTS[0], "text")]).sum().backward()
        found.append(learner.model.transformers_model.embeddings.LayerNorm.weight.grad.clone())
    assert torch.allclose(*found, atol=1e-5)


def test_a_model_that_half_precision_gets_wrong_is_trained_in_float32(tiny_model, device):
    """After one layer, the first token's state differs between texts by less than bf16 can tell."""
    learner = Learner("tiny", load_encoder("tiny", tiny_model, False).to(device), "bf16")
    assert learner.precision == "bf16"
    learner.reshape(Settings(pooling="cls"))
    with torch.autocast(device, torch.bfloat16):  # As the Trainer calls it.
        found = learner.embed([(text, "text") for text in NOTES.values()])
    assert torch.allclose(found, learner.model.encode([*NOTES.values()], convert_to_tensor=True), atol=1e-5)


@pytest.mark.gpu
def test_on_a_full_card_what_torch_has_cached_counts_as_free(build):
    model = build("bert").to("cuda")
    usual = Learner("bert", model)._tokens_in_memory
    torch.empty(int(0.8 * torch.cuda.mem_get_info()[0]), dtype=torch.uint8, device="cuda")
    assert Learner("bert", model)._tokens_in_memory > 0.9 * usual


def test_no_kernels_are_fetched_from_the_hub(tiny_model):
    assert not load_encoder("tiny", tiny_model, False).train().transformers_model.use_kernels


def test_a_packed_pass_that_disagrees_with_the_model_is_not_used(build, monkeypatch):
    monkeypatch.setattr(packed, "_rotated", lambda heads, *_: heads)
    found, replica = run(model := build("modernbert"), ["cpu"], half=False)
    assert (replica._forward, lowest_cosine(model, found) > 0.999999) == (networks.padded, True)


@pytest.mark.gpu
def test_a_card_without_flash_attention_gives_the_same_vectors(build, monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("FlashAttention only supports Ampere GPUs or newer.")

    monkeypatch.setattr(torch.ops.aten, "_flash_attention_forward", refuse)
    found, replica = run(model := build("modernbert"), ["cuda"], half=True)
    assert (replica._forward, lowest_cosine(model, found) > 0.9999) == (networks.packed, True)


def test_a_real_model_in_half_precision(tiny_model, device):
    model, texts = load_encoder("tiny", tiny_model, False), TEXTS[:5] * 30
    found, replica = run(model, [device], True, texts)
    assert (replica._half, lowest_cosine(model, found, texts) > 0.999) == (True, True)


def test_a_model_that_half_precision_gets_wrong_but_finite_runs_in_float32(build, device, caplog):
    """As T5 does, it carries values so large that half precision rounds off what is added to them."""
    model = build("bert")
    model.transformers_model.encoder.layer[0].output.dense.bias.data += 3000
    found, _ = run(model, [device], half=True)
    assert ("loses too much in half precision" in caplog.text, lowest_cosine(model, found) > 0.9999) == (True, True)


def test_an_overflow_that_the_probes_missed_is_run_again_in_float32(build, device, caplog):
    model = build("bert")
    model.transformers_model.embeddings.word_embeddings.weight.data[model.tokenizer.vocab["piano"], 0] = 1e5
    found, _ = run(model, [device], half=True)
    assert ("overflows in half precision" in caplog.text, lowest_cosine(model, found) > 0.9999) == (True, True)


def test_several_devices_short_of_memory_give_the_same_vectors(build, device, caplog):
    def small_memory(_, arguments):
        if arguments[0].numel() > 400:
            raise torch.OutOfMemoryError

    model, texts = build("bert"), TEXTS * 60
    hook = model.transformers_model.get_input_embeddings().register_forward_pre_hook(small_memory)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(networks, "PROBES", networks.PROBES[:4])
        found, _ = run(model, [device, device], False, texts)
    hook.remove()
    assert ("short of memory" in caplog.text, lowest_cosine(model, found, texts) > 0.9999) == (True, True)


@pytest.mark.gpu
def test_a_full_card_leaves_the_model_on_the_cpu(build, caplog):
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(0.0)
    try:
        found, replica = run(model := build("bert"), ["cuda"], half=True)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert (replica.device.type, "going on on the CPU" in caplog.text) == ("cpu", True)
    assert np.isclose(lowest_cosine(model, found), 1)

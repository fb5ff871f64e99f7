import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from sentence_transformers import CrossEncoder, SentenceTransformer

from semsearch import Encoder, Index, SemsearchError
from semsearch.choices import SEARCH_MODEL
from semsearch.devices import Hardware
from semsearch.encoding.models.identity import Model
from semsearch.encoding.networks.loading import load_encoder
from semsearch.encoding.reranker import Reranker
from tests.helpers import MINILM, NOTES, filler, run, write

TEXTS = [*NOTES.values(), "Wo ist der Bahnhof?", "数据库备份", " padded \n text ", "x", " ".join(filler(4))]
E5 = "intfloat/e5-small-v2"
MODERN_BERT = "ibm-granite/granite-embedding-small-english-r2"


def reference(model, texts, **options):
    peer = SentenceTransformer(str(Model.resolve(model).files()), device="cpu", model_kwargs={"dtype": torch.float32})
    return peer.encode(texts, normalize_embeddings=True, **options)


def lowest_cosine(ours, theirs):
    return np.sum(ours * theirs, axis=1).min()


@pytest.mark.parametrize("layout", ["mean", "cls", "dense", "modern"])
def test_vectors_are_those_of_sentence_transformers(layout, tiny_model):
    model = {"mean": MINILM, "cls": SEARCH_MODEL, "dense": tiny_model, "modern": MODERN_BERT}[layout]
    expected = reference(model, TEXTS)
    assert lowest_cosine(Encoder(model, precision="fp32").encode(TEXTS), expected) > 0.9999
    assert 0.97 < lowest_cosine(Encoder(model, precision="int8").encode(TEXTS), expected) < 0.99999


def test_a_plain_transformers_model_in_a_pickle_is_pooled_and_stored_without_it(tiny_model, tmp_path):
    plain = tmp_path / "e5-small"  # Its name adds prompts, and so is part of its fingerprint.
    plain.mkdir()
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json"):
        shutil.copy(tiny_model / name, plain)
    torch.save(load_file(tiny_model / "model.safetensors"), plain / "pytorch_model.bin")
    with Index.create(tmp_path / "index", plain) as index:
        [copy] = index.path.glob("model-*")
        assert not list(index.path.rglob("*.bin"))
    expected = reference(plain, [f"query: {text}" for text in TEXTS])
    assert lowest_cosine(Encoder(copy, precision="fp32").encode(TEXTS), expected) > 0.9999


def test_queries_and_documents_take_their_own_routes(tiny_model, tmp_path, monkeypatch):
    from sentence_transformers.sentence_transformer.modules import Dense, Router

    router = Router.for_query_document([Dense(384, 32)], [Dense(384, 32)])
    model = SentenceTransformer(modules=[*list(SentenceTransformer(str(tiny_model)))[:2], router])
    model.save(str(tmp_path), create_model_card=False)
    for role, encode in (("query", model.encode_query), ("document", model.encode_document)):
        expected = encode(["Owls hunt."], normalize_embeddings=True)
        assert lowest_cosine(Encoder(tmp_path).encode(["Owls hunt."], role), expected) > 0.9999
    encoder = Encoder(tmp_path, device="cpu").beside_faiss()
    monkeypatch.setattr("sys.platform", "darwin")
    with pytest.raises(SemsearchError, match="on macOS crashes beside FAISS"):
        encoder.beside_faiss()


def test_a_model_that_cannot_be_exported_runs_in_torch(tmp_path):
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding
    from tokenizers import Tokenizer

    torch.manual_seed(0)
    tokenizer = Tokenizer.from_file(str(Model.resolve(MINILM).files() / "tokenizer.json"))
    SentenceTransformer(modules=[StaticEmbedding(tokenizer, embedding_dim=16)]).save(
        str(tmp_path), create_model_card=False
    )
    assert lowest_cosine(Encoder(tmp_path).encode(TEXTS), reference(tmp_path, TEXTS)) > 0.9999


@pytest.mark.parametrize(("role", "prompt"), [("query", "query: "), ("document", "passage: "), ("text", "query: ")])
def test_e5_gets_its_prompts(role, prompt):
    ours = Encoder(E5, precision="fp32").encode(TEXTS, role)
    assert lowest_cosine(ours, reference(E5, TEXTS, prompt=prompt)) > 0.9999


def test_prompts_survive_saving_under_another_name(tmp_path):
    load_encoder(E5, Model.resolve(E5).files(), False).save(str(tmp_path), create_model_card=False)
    assert load_encoder("mine", tmp_path, False).prompts == {
        "query": "query: ",
        "document": "passage: ",
        "text": "query: ",
    }


def test_the_end_of_a_long_text_counts(tiny_model):
    start = " ".join(filler(20))
    texts = [f"{start} {NOTES['owl'] * 9}", "short", f"{start} {NOTES['tea'] * 9}", NOTES["owl"]]
    owl, _, tea, question = Encoder(tiny_model).encode(texts)
    assert owl @ question > tea @ question + 0.05
    assert np.linalg.norm(owl) == pytest.approx(1, abs=1e-5)


def test_a_query_does_not_depend_on_its_batch():
    encoder = Encoder(MINILM)
    assert (
        encoder.encode(["red car", "old tax", "big owl"], "query")[:1] == encoder.encode(["red car"], "query")
    ).all()


def test_no_texts_give_no_rows():
    assert Encoder(MINILM).encode([]).shape == (0, 384)


@pytest.mark.gpu
def test_the_gpu_agrees_with_the_cpu():
    on_cpu = Encoder(MINILM, device="cpu", precision="fp32").encode(TEXTS)
    assert lowest_cosine(Encoder(MINILM, device="cuda").encode(TEXTS), on_cpu) > 0.999


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
@pytest.mark.parametrize(
    ("options", "cause"), [({"device": "cuda"}, "no cuda"), ({"precision": "fp16"}, "needs a GPU")]
)
def test_hardware_that_is_not_there_is_an_error(options, cause):
    with pytest.raises(SemsearchError, match=cause):
        Encoder(MINILM, **options)


def test_missing_weights_are_refused(tiny_model, tmp_path):
    broken = shutil.copytree(tiny_model, tmp_path / "broken")
    weights = load_file(tiny_model / "model.safetensors")
    save_file({key: value for key, value in weights.items() if "intermediate" not in key}, broken / "model.safetensors")
    with pytest.raises(SemsearchError, match="lacks 2 of its weights"):
        Encoder(broken)


def test_a_models_own_code_does_not_run_untrusted(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "custom")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    modules = json.loads((folder / "modules.json").read_text())
    (folder / "modules.json").write_text(json.dumps([*modules[:-1], modules[-1] | {"type": "own.Head"}]))
    with pytest.raises(SemsearchError, match="--trust-remote-code"):
        Encoder(folder)
    assert not (tmp_path / "ran").exists()


def test_the_reranker_agrees_with_sentence_transformers_and_reads_to_the_end(device):
    name, query = "cross-encoder/ms-marco-MiniLM-L6-v2", "When do owls hunt?"
    passages = [NOTES["owl"], "Hawks hunt by day.", NOTES["tax"]]
    expected = CrossEncoder(str(Model.resolve(name).files())).predict([(query, text) for text in passages])
    reranker = Reranker(name, Hardware(device))
    assert reranker.logits([(query, text) for text in passages]) == pytest.approx(expected, abs=0.5)
    long = " ".join(filler(60))
    with_answer, without = reranker.logits([(query, f"{long} {NOTES['owl']}"), (query, long)])
    assert with_answer > without + 3
    assert reranker.logits([(f"{query} " * 200, text) for text in passages]).argmax() == 0


@pytest.mark.parametrize("size", [1, 200])
def test_texts_over_the_limit_keep_their_places_in_any_block(tiny_model, monkeypatch, size):
    texts = [" ".join(filler(count, count)) for count in (1, 30, 30, 2, 0, 40)]
    encoder = Encoder(tiny_model, precision="fp32")
    expected = np.vstack([encoder.encode([text]) for text in texts])
    monkeypatch.setattr("semsearch.encoding.base.BLOCK_CHARACTERS", size)
    assert lowest_cosine(encoder.encode(texts), expected) > 0.99999


def edit(path, **values):
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


def test_a_model_with_every_less_usual_setting(tiny_model, tmp_path):
    """One export serves for a subfolder, a chat template, a shorter vector and a limit for queries."""
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    (folder / "0_Transformer").mkdir()
    for path in [*folder.glob("*.*")]:
        if path.name not in ("modules.json", "config_sentence_transformers.json"):
            path.rename(folder / "0_Transformer" / path.name)
    first, *rest = json.loads((folder / "modules.json").read_text())
    (folder / "modules.json").write_text(json.dumps([first | {"path": "0_Transformer"}, *rest]))
    (folder / "0_Transformer" / "chat_template.jinja").write_text("{{ messages[0]['content'] }}")
    edit(folder / "config_sentence_transformers.json", truncate_dim=40)
    edit(folder / "0_Transformer" / "sentence_bert_config.json", query_length=24)
    with Index.create(tmp_path / "index", folder) as index:
        [copy] = index.path.glob("model-*")
    assert (copy / "0_Transformer" / "chat_template.jinja").exists()
    encoder = Encoder(copy, precision="fp32")
    assert lowest_cosine(encoder.encode(TEXTS), reference(folder, TEXTS)) > 0.9999
    assert (encoder.dimension, encoder.room("query"), encoder.room("document")) == (40, 22, 62)


def test_a_model_for_the_dot_product_says_so(tiny_model, other_tiny_model, tmp_path, caplog):
    folder = shutil.copytree(other_tiny_model, tmp_path / "model")
    edit(folder / "config_sentence_transformers.json", similarity_fn_name="dot")
    Encoder(tiny_model)
    assert not caplog.text
    Encoder(folder)
    assert "compared by dot" in caplog.text


@pytest.mark.parametrize("is_offline", [False, True])
def test_a_part_of_a_model_in_the_hubs_cache_is_not_taken_for_the_whole(tmp_path, is_offline):
    whole = Model.resolve(MINILM).files()
    part = write(tmp_path / whole.parents[1].name, {"refs/main": whole.name}) / "snapshots" / whole.name
    part.mkdir(parents=True)
    for name in ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"):
        shutil.copy(whole / name, part)
    env = {"HF_HUB_CACHE": str(tmp_path)} | ({"HF_HUB_OFFLINE": "1"} if is_offline else {})
    result = run("similarity", "a", "b", "--model", MINILM, env=env)
    assert ((part / "modules.json").exists(), "is not whole on disk" in result.stderr) == (not is_offline, is_offline)

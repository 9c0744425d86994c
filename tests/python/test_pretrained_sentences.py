import pytest

import hansa
from tiny_models import assert_same_weights, damage, save_bert, torch, transformers

library = pytest.importorskip("sentence_transformers")
modules = pytest.importorskip("sentence_transformers.sentence_transformer.modules")
TEXTS = ["a small model", "a model"]


def save_encoder(**options):
    save_bert("bert", transformers.BertModel)
    norm = modules.LayerNorm(32)
    torch.nn.init.normal_(norm.norm.weight)
    parts = [modules.Transformer("bert"), modules.Pooling(64), modules.Dense(64, 32), norm]
    encoder = library.SentenceTransformer(modules=parts)
    encoder.save("plain", create_model_card=False, **options)
    return encoder


@pytest.mark.parametrize("is_safetensors", [True, False])
def test_each_module_gets_its_weights(hub, is_safetensors):
    expected = save_encoder(safe_serialization=is_safetensors)
    hub.push("me/encoder", hansa.compress_path("plain", "small"))
    for name in "small", "me/encoder":
        ours = hansa.from_pretrained(library.SentenceTransformer, name, cache_folder="cache")
        assert_same_weights(ours, expected)
        assert (ours.encode(TEXTS) == expected.encode(TEXTS)).all()
    assert len(hub.take_downloaded_weights()) == 3


def test_a_module_whose_weights_are_incomplete_damaged_or_missing(hub):
    save_encoder()
    weights = "plain/2_Dense/model.safetensors"
    hansa.save_file({"linear.weight": hansa.load_file(weights)["linear.weight"]}, weights)
    archive = hansa.compress_path("plain", "small") / "2_Dense/model.safetensors.hansa"
    with pytest.raises(RuntimeError, match=r"Missing.*linear\.bias"):
        hansa.from_pretrained(library.SentenceTransformer, "small")
    damage(archive)
    with pytest.raises(hansa.DataError, match=r"2_Dense.*damaged"):
        hansa.from_pretrained(library.SentenceTransformer, "small")
    archive.unlink()
    with pytest.raises(hansa.MissingFileError, match="2_Dense"):
        hansa.from_pretrained(library.SentenceTransformer, "small")


def test_a_cross_encoder(hub):
    save_bert("plain", transformers.BertForSequenceClassification, num_labels=1)
    ours = hansa.from_pretrained(library.CrossEncoder, hansa.compress_path("plain"))
    assert ours.predict([TEXTS]) == library.CrossEncoder("plain").predict([TEXTS])

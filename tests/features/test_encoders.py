"""Each encoder against transformers' own embeddings, on seeded weights."""

import numpy as np
import pytest
import tokenizers
import torch
import transformers

from mmsimt_common.errors import UserError
from mmsimt_features.detectors import load_detector, load_recorded

SIZES = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION = SIZES | {"image_size": 32, "patch_size": 8}
TEXT = SIZES | {"vocab_size": 6, "max_position_embeddings": 8, "pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 1}
PROCESSORS = {
    "siglip": lambda: transformers.SiglipImageProcessor(size={"height": 32, "width": 32}),
    "clip": lambda: transformers.CLIPImageProcessor(size={"shortest_edge": 32}, do_center_crop=False),
    "dinov2": lambda: transformers.BitImageProcessor(
        do_resize=False, do_center_crop=False, image_mean=[0.485, 0.456, 0.406], image_std=[0.229, 0.224, 0.225]
    ),
}


def make(kind, folder, **saving):
    torch.manual_seed(0)
    model = {
        "siglip": lambda: transformers.SiglipModel(transformers.SiglipConfig(text_config=TEXT, vision_config=VISION)),
        "clip": lambda: transformers.CLIPModel(
            transformers.CLIPConfig(text_config=TEXT, vision_config=VISION, projection_dim=12)
        ),
        "dinov2": lambda: transformers.Dinov2Model(transformers.Dinov2Config(**VISION)),
    }[kind]().eval()
    model.save_pretrained(folder, **saving)
    words = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({"<pad>": 0, "</s>": 1, "a": 2, "dog": 3, "runs": 4, "?": 5}, "?")
    )
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    words.post_processor = tokenizers.processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>", eos_token="</s>").save_pretrained(
        folder
    )
    return model.requires_grad_(False)


@pytest.mark.parametrize("kind", PROCESSORS)
def test_the_first_region_is_the_models_own_embedding(kind, drawing, tmp_path):
    model, picture = make(kind, tmp_path), drawing(0, (32, 32))[0]
    encoder = load_detector(f"{kind}:{tmp_path}", size=32, regions=5, precision="float32", device="cpu")
    (found,) = encoder.detect([picture])
    pixels = PROCESSORS[kind]()(picture, return_tensors="pt")["pixel_values"]
    expected = (model if kind == "dinov2" else model.get_image_features)(pixels).pooler_output[0]
    np.testing.assert_allclose(found.features[0], expected, atol=1e-4)
    assert found.boxes.tolist() == [
        [0, 0, 1, 1],
        [0, 0, 0.5, 0.5],
        [0.5, 0, 1, 0.5],
        [0, 0.5, 0.5, 1],
        [0.5, 0.5, 1, 1],
    ]
    assert load_recorded(encoder.record, "cpu").detect([picture])[0].features.shape == (5, len(expected))
    if kind == "dinov2":
        top_right = model(pixels).last_hidden_state[0, 1:].view(4, 4, -1)[:2, 2:].mean((0, 1))
        np.testing.assert_allclose(found.features[2], top_right, atol=1e-4)


@pytest.mark.parametrize(("kind", "pieces"), [("siglip", [2, 3, 1, 0, 0, 0, 0, 0]), ("clip", [2, 3, 1])])
def test_a_caption_gets_the_models_own_embedding_whatever_its_batch(kind, pieces, tmp_path):
    expected = make(kind, tmp_path).get_text_features(torch.tensor([pieces])).pooler_output[0]
    encoder = load_detector(f"{kind}:{tmp_path}", precision="float32", device="cpu")
    (embeddings,) = encoder.embed_captions(["a dog", "a dog runs " * 9])
    np.testing.assert_allclose(embeddings[0], expected, atol=1e-4)


def test_weights_may_lie_in_shards_and_another_kind_of_model_is_refused(drawing, tmp_path):
    make("siglip", tmp_path, max_shard_size="20KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    assert load_detector(f"siglip:{tmp_path}", size=64, regions=1).detect([drawing(0)[0]])[0].features.shape == (1, 16)
    with pytest.raises(UserError, match="a siglip model, not clip"):
        load_detector(f"clip:{tmp_path}")

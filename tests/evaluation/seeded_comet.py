"""Run by COMET's own Python. Saves a tiny seeded model into a folder, and prints its score of the rows on stdin."""

import json
import sys
from pathlib import Path

import pytorch_lightning
import torch
from comet.models import RegressionMetric
from tokenizers import SentencePieceUnigramTokenizer, processors
from transformers import XLMRobertaConfig, XLMRobertaTokenizerFast

folder, rows = Path(sys.argv[1]), json.load(sys.stdin)
pieces = SentencePieceUnigramTokenizer()
special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
pieces.train_from_iterator([text for row in rows for text in row.values()], 100, False, special, unk_token="<unk>")
pieces.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
XLMRobertaTokenizerFast(tokenizer_object=pieces._tokenizer).save_pretrained(folder)
sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
XLMRobertaConfig(vocab_size=100, initializer_range=1, **sizes).save_pretrained(folder)

torch.manual_seed(0)
model = RegressionMetric(pretrained_model=str(folder), load_pretrained_weights=False, hidden_sizes=[8])
stored = {"state_dict": model.state_dict(), "hyper_parameters": dict(model.hparams)}
(folder / "checkpoints").mkdir()
torch.save(stored | {"pytorch-lightning_version": pytorch_lightning.__version__}, folder / "checkpoints/model.ckpt")
(folder / "hparams.yaml").write_text("class_identifier: regression_metric\n")
print(json.dumps(model.predict(rows, gpus=0, progress_bar=False).scores))

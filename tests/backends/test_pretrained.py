"""Pretrained translators of every family, tiny and seeded, against transformers' own passes."""

import io
import json
import math
import os
import shutil
import signal
from types import SimpleNamespace

import pytest
import sentencepiece
import tokenizers
import torch
import transformers
from fastapi.testclient import TestClient
from safetensors.torch import load_file
from simuleval.data.segments import TextSegment

import mmsimt
from mmsimt import Translator, UserError
from mmsimt.backends import backend_for
from mmsimt.backends.huggingface import HuggingFaceBackend
from mmsimt.config.card import read_card
from mmsimt.config.folders import shipped_models
from mmsimt.decoding.hypothesis import Hypothesis
from mmsimt.decoding.loops import LoopGuard
from mmsimt.models.heads import Heads, SentenceTagger
from mmsimt.models.hub.network import SignalHead
from mmsimt.models.model import Model
from mmsimt.policies import Step, parse_policy
from mmsimt.serving.limits import Limits
from mmsimt.serving.offers import Offer
from mmsimt.serving.server import create_app
from mmsimt.serving.service import Service
from mmsimt.serving.simuleval_agent import Agent
from mmsimt.training.loop import Trainer
from mmsimt.training.objectives import adapt
from mmsimt.training.objectives.prefixes import score_prefixes
from mmsimt_common.devices import fast_half
from mmsimt_features.record import DetectorRecord

LINES = ["The ball has found the old door.", "Box", "Unseen wörds arrive in many pieces", "The spike pulls it"]
FAMILIES = ["t5", "marian", "m2m", "nllb", "mbart", "mbart-50", "chat"]
TEMPLATE = "{% for m in messages %}<turn>{{ m.role }}\n{{ m.content }}<end>{% endfor %}<turn>assistant\n"
SIZES = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "max_position_embeddings": 400, "init_std": 0.3}
SIZES |= {
    f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in (("attention_heads", 2), ("ffn_dim", 32))
}


def make_tokenizer(family, text, folder):
    if family == "chat":
        pieces = tokenizers.ByteLevelBPETokenizer()
        pieces.train_from_iterator(text, 330, special_tokens=["<turn>", "<end>", "<stop>"], show_progress=False)
        return transformers.PreTrainedTokenizerFast(
            tokenizer_object=pieces._tokenizer,
            eos_token="<end>",
            extra_special_tokens=["<turn>", "<stop>"],
            chat_template=TEMPLATE,
        )
    model = io.BytesIO()
    kind = "bpe" if family == "nllb" else "unigram"
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(text),
        model_writer=model,
        vocab_size=110,
        hard_vocab_limit=False,
        model_type=kind,
        minloglevel=2,
    )
    (folder / "pieces.spm").write_bytes(model.getvalue())
    trained = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    scored = [(trained.id_to_piece(piece), trained.get_score(piece)) for piece in range(3, len(trained))]
    specials = ["<pad>", "</s>", "<unk>"] if family == "t5" else ["<s>", "<pad>", "</s>", "<unk>"]
    vocabulary = [*((each, 0.0) for each in specials), *scored]
    ids = {piece: place for place, (piece, _) in enumerate([*vocabulary, (">>deu<<", 0), (">>fra<<", 0)])}
    (folder / "ids.json").write_text(json.dumps(ids))
    spm, listed = str(folder / "pieces.spm"), str(folder / "ids.json")
    if family == "marian":
        return transformers.MarianTokenizer(spm, spm, listed, source_lang="en", target_lang="mul")
    if family == "m2m":
        return transformers.M2M100Tokenizer(listed, spm)
    if family == "nllb":
        merges = [(piece[:cut], piece[cut:]) for piece, _ in scored for cut in range(1, len(piece))]
        return transformers.NllbTokenizer(ids, [pair for pair in merges if set(pair) <= ids.keys()])
    classes = {
        "t5": transformers.T5Tokenizer,
        "mbart": transformers.MBartTokenizer,
        "mbart-50": transformers.MBart50Tokenizer,
    }
    return classes[family](vocab=vocabulary)


def make_model(family, tokenizer):
    size = max(len(tokenizer), *(each + 1 for each in getattr(tokenizer, "lang_code_to_id", {0: 0}).values())) + 3
    ids = {"vocab_size": size, "pad_token_id": tokenizer.pad_token_id, "eos_token_id": tokenizer.eos_token_id}
    if family == "chat":
        sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
        ids["eos_token_id"] = tokenizer.convert_tokens_to_ids(["<end>", "<stop>"])
        return transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, **ids, initializer_range=0.3))
    if family == "t5":
        sizes = {"d_model": 32, "d_kv": 16, "d_ff": 32, "num_layers": 2, "num_heads": 2, "decoder_start_token_id": 0}
        tasks = {"task_specific_params": {"translation_en_to_de": {}, "summarization": {}}}
        model = transformers.T5ForConditionalGeneration(transformers.T5Config(**sizes, **ids, **tasks))
        for name, weight in model.named_parameters():
            if weight.ndim == 2:
                torch.nn.init.normal_(weight, std=1 if "shared" in name else 0.5)
        return model
    start = {"decoder_start_token_id": tokenizer.pad_token_id if family == "marian" else tokenizer.eos_token_id}
    name = {"marian": "Marian", "m2m": "M2M100", "nllb": "M2M100"}.get(family, "MBart")
    config = getattr(transformers, f"{name}Config")(
        **SIZES, **ids, **start, forced_eos_token_id=None, scale_embedding=False
    )
    return transformers.AutoModelForSeq2SeqLM.from_config(config)


@pytest.fixture(scope="session")
def folders(shapes, tmp_path_factory):
    text = [line.capitalize() for side in ("en", "de") for line in (shapes / f"valid.{side}").read_text().splitlines()]
    made = {}

    def make(family):
        if family not in made:
            made[family] = folder = tmp_path_factory.mktemp(family)
            tokenizer = make_tokenizer(family, [*text, "translate English to German: ?</s>"], folder)
            tokenizer.save_pretrained(folder)
            for seed in range(20):  # some give a model that says nothing, and which ones depends on the libraries
                torch.manual_seed(seed)
                model = make_model(family, tokenizer)
                model.get_output_embeddings().weight.data[tokenizer.eos_token_id] *= 1.5  # so that some sentences end
                if family == "marian":
                    model.generation_config.bad_words_ids = [[tokenizer.pad_token_id]]
                model.save_pretrained(folder)
                theirs = Theirs(family, folder)
                if len({tuple(output) for line in LINES if len(output := theirs.generate(line, 8)) == 8}) > 1:
                    break
        return made[family]

    return make


class Theirs:
    """As each family's documentation has it."""

    def __init__(self, family, folder):
        kind = transformers.AutoModelForCausalLM if family == "chat" else transformers.AutoModelForSeq2SeqLM
        self.model = kind.from_pretrained(folder, attn_implementation="eager").eval()
        self.tokenizer, self.family = transformers.AutoTokenizer.from_pretrained(folder), family
        codes = {"m2m": ("en", "__de__"), "nllb": ("eng_Latn", "deu_Latn")} | dict.fromkeys(
            FAMILIES[4:6], ("en_XX", "de_DE")
        )
        self.start = [] if family == "chat" else [self.model.config.decoder_start_token_id]
        if family in codes:
            self.tokenizer.src_lang, tag = codes[family][0], self.tokenizer.convert_tokens_to_ids(codes[family][1])
            self.start = [tag] if family == "mbart" else [*self.start, tag]

    def source(self, line, complete=True):
        if self.family == "chat":
            text = f"Translate this English text into German. Answer with the translation alone.\n\nEnglish: {line}"
            return self.tokenizer.apply_chat_template(
                [{"role": "user", "content": text}], add_generation_prompt=True
            ).input_ids
        ids = self.tokenizer(
            {"t5": "translate English to German: ", "marian": ">>deu<< "}.get(self.family, "") + line
        ).input_ids
        return ids if complete or self.family != "t5" else ids[: ids.index(self.tokenizer.eos_token_id)]

    def generate(self, line, most):
        source = torch.tensor([self.source(line)])
        start = (
            {"decoder_input_ids": torch.tensor([self.start]), "decoder_start_token_id": self.start[0]}
            if self.start
            else {}
        )
        ids = self.model.generate(source, **start, max_new_tokens=most, do_sample=False, num_beams=1)[0].tolist()
        return ids[len(self.start) or source.shape[1] :]

    @torch.no_grad()
    def log_probs(self, line, complete, target):
        source = self.source(line, complete)
        inputs = (
            {"input_ids": source, "decoder_input_ids": self.start + target}
            if self.start
            else {"input_ids": source + target}
        )
        logits = self.model(**{name: torch.tensor([ids]) for name, ids in inputs.items()}).logits[0, -1]
        if self.family == "marian":
            logits[self.tokenizer.pad_token_id] = -math.inf
        return logits.log_softmax(0)


@pytest.fixture(scope="module", params=FAMILIES)
def pair(request, folders):
    folder = folders(request.param)
    return Translator.load(f"hf:{folder}", "cpu", "en-de"), Theirs(request.param, folder)


def decode(translator, spec, lines=LINES):
    hypotheses = [Hypothesis(translator.read_whole(line, False).source, translator.policy(spec)) for line in lines]
    for hypothesis in hypotheses:
        hypothesis.source.growth = 1  # a seeded model seldom ends
    translator.engine().advance(hypotheses)
    return hypotheses


def test_consecutive_is_transformers_own_greedy_search(pair, monkeypatch):
    ours, theirs = pair
    monkeypatch.setattr(LoopGuard, "would_loop", lambda *_: False)
    tokenizer, seen = ours.model.vocabularies.target, set()
    for line, hypothesis in zip(LINES, decode(ours, "consecutive"), strict=True):
        pieces = [piece for piece in hypothesis.pieces if piece != tokenizer.word_end]
        *expected, last = theirs.generate(line, len(pieces) + 1)
        assert pieces == expected and (
            hypothesis.capped or theirs.tokenizer.decode(last) in ("</s>", "<end>", "<stop>")
        )
        text = theirs.tokenizer.decode(expected, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        assert tokenizer.decode(hypothesis.pieces).split() == text.replace("\ufffd", "").split()
        seen.add(tuple(pieces))
    assert len(seen) > 1 and max(map(len, seen)) > 5


def test_rows_that_read_and_write_out_of_step_get_the_models_own_probabilities(pair):
    """Under wait-2, a word's pieces and its end see the same source, and the next word sees one word more."""
    ours, theirs = pair
    tokenizer, targets, expected = (
        ours.model.vocabularies.target,
        ["Die kugel hat die alte tür", "Es", "Die wand", ""],
        [],
    )
    begins, ends = torch.from_numpy(tokenizer.begins_word).clone(), theirs.model.generation_config.eos_token_id
    begins[ends] = True
    for line, target in zip(LINES, targets, strict=True):
        words, written, count, total = line.split(), [], 0, 0.0
        pieces = [*tokenizer.encode(target.split()), tokenizer.end]
        for previous, piece in zip([None, *pieces], pieces, strict=False):
            read = len(words) if piece == tokenizer.end else min(2 + count, len(words))
            log_probs = theirs.log_probs(" ".join(words[:read]), read == len(words), written)
            word_end = float(log_probs[begins].logsumexp(0))
            total -= word_end if previous == tokenizer.word_end else 0
            if piece == tokenizer.word_end:
                total, count = total + word_end, count + 1
            else:
                total += float(
                    log_probs[
                        [*([ends] if isinstance(ends, int) else ends)] if piece == tokenizer.end else [piece]
                    ].logsumexp(0)
                )
                written.append(piece)
        expected.append(total)
    assert ours.score(LINES, targets, "wait-k:k=2") == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    "spec", ["wait-k:k=2", "align-att:f=1", "local-agreement", "wait-if-diff", "consecutive:beam=2"]
)
@pytest.mark.parametrize("family", ["t5", "marian", "chat"])
def test_a_stream_gives_what_a_batch_gives(folders, family, spec, monkeypatch):
    monkeypatch.setattr("mmsimt.decoding.sentence.PRETRAINED_GROWTH", 1)
    translator = Translator.load(f"hf:{folders(family)}", "cpu", "en-de")
    translator.model.card = translator.model.card.model_copy(
        update={"pairs": (translator.model.direction.model_copy(update={"length_ratio": 2}),)}
    )
    for line, whole in zip(LINES[::3], translator.translate(LINES, spec)[::3], strict=True):
        stream, words = translator.stream(spec), line.split()
        released = [word for place, each in enumerate(words, 1) for word in stream.push(each, place == len(words))]
        assert (" ".join(released), [word.delay for word in released]) == (whole.text, whole.delays)
        assert not stream.engine.backend._known


def with_word_prior(model):
    """With random weights, strong enough to change words."""
    torch.manual_seed(0)
    detector = DetectorRecord(name="imported:test", weights="none", settings={}, width=8)
    card = model.card.model_copy(update={"model": model.card.model.model_copy(update={"fusion": "prior"})})
    pictured = Model.create(card.model_copy(update={"detector": detector}), model.vocabularies, model.languages)
    fusion = pictured.network.fusion
    fusion.predictor.usual.fill_(-4)
    torch.nn.init.normal_(fusion.predictor.output.weight, std=0.5)
    fusion.predictor.output.weight.data[model.vocabularies.target.pad] = 0  # as in training, where no target has it
    torch.nn.init.normal_(fusion.eagerness[2].weight)
    return Translator(pictured)


@pytest.mark.parametrize(("family", "pictured"), [("t5", False), ("chat", False), ("marian", True)])
def test_training_scores_the_cells_that_decoding_sees(folders, family, pictured):
    translator = Translator.load(f"hf:{folders(family)}", "cpu", "en-de")
    translator = with_word_prior(translator.model) if pictured else translator
    model, tokenizer, backend = translator.model, translator.model.vocabularies.target, backend_for(translator.model)
    model.network.add_head("action", {"compares": family != "chat"})
    model.network.eval().requires_grad_(False)
    wholes = decode(translator, "consecutive")
    sources, targets = [each.source for each in wholes], [[*each.pieces, tokenizer.end] for each in wholes]
    for source in sources[1:] if pictured else ():
        source.regions = torch.randn(1, 8).half().numpy()
    cells = score_prefixes(backend, sources, targets, (-1, 2))
    verdict = cells.judge(model, backend.see(sources) if pictured else {})
    lattice = cells.lattice(cells.log_probs + verdict.gains, verdict.write_logits, 0)
    agreement, partial = cells.lattice(verdict.agreement, verdict.write_logits, 0).token_log_probs, 0

    @torch.inference_mode()
    def predict(sentence, row, read):
        written = targets[sentence][:row]
        own = Hypothesis(sources[sentence], None, pieces=written, read=read, written=written.count(tokenizer.word_end))
        backend.open([own])
        prediction = backend.predict([own])
        prediction.extras["writing"] = Step(backend, [own], prediction, [{}], None).write_logits()
        return prediction

    for sentence, row, column in lattice.token_log_probs.isfinite().nonzero().tolist()[::3]:
        cell, words, target = (sentence, row, column), len(sources[sentence].unit_ends), targets[sentence][row]
        seen = predict(sentence, row, column + 1)
        log_prob = seen.log_probs_of(torch.tensor([target]))
        assert float(log_prob) == pytest.approx(float(lattice.token_log_probs[cell]), abs=0.01 if pictured else 1e-3)
        if column + 1 < words and not seen.wants_to_end:
            if not column or lattice.token_log_probs[sentence, row, column - 1].isfinite():  # to compare with
                assert float(seen.extras["writing"]) == pytest.approx(float(lattice.write_logits[cell]), abs=0.02)
            whole = predict(sentence, row, words)
            shares = {
                int(piece): float(own.exp()) for own, piece in zip(*(each[0] for each in whole.top(8)), strict=True)
            }
            regret = max(0, float(whole.log_probs_of(torch.tensor([target])).exp()) - shares.get(int(seen.pieces), 0))
            assert float(agreement[cell]) == pytest.approx(-5 * regret, abs=0.01)
            partial += 1
    assert partial > 10 and cells.regret.max() > 0 == cells.regret.min()
    assert bool(verdict.gains.abs().max() > 1) == pictured


def test_markup_in_the_source_stays_text(pair):
    ours, theirs = pair
    pieces = ours.model.vocabularies.source.encode(["a", "</s>", "<end>", "b<pad>", "eng_Latn", "\u200b"])
    assert not set(pieces) & set(theirs.tokenizer.all_special_ids) - {theirs.tokenizer.unk_token_id}


@pytest.mark.parametrize(
    ("family", "chosen", "message"),
    [
        ("t5", None, "--pair en-de"),
        ("t5", "de-en", "Its pairs: en-de$"),
        ("marian", "fr-de", "does not translate fr-de"),
        ("marian", "en-cs", "lacks the language cs.*deu, fra"),
        ("nllb", "en-xx", "lacks the language xx"),
        ("mbart", "en-pl", "lacks the language pl"),
        ("chat", "en-xx", "no name for the language xx"),
        ("m2m", "en-ja", "without spaces"),
    ],
)
def test_a_pair_that_the_model_lacks_is_refused(folders, family, chosen, message):
    with pytest.raises(UserError, match=message):
        Translator.load(f"hf:{folders(family)}", pair=chosen)


def test_a_sentence_past_the_positions_is_refused(folders):
    with pytest.raises(UserError, match=r"line 2: .* limit of 398 subwords"):
        Translator.load(f"hf:{folders('marian')}", pair="en-de").translate(["the", "the " * 399])


def test_a_repositorys_own_code_is_never_run(folders, tmp_path):
    folder = shutil.copytree(folders("t5"), tmp_path / "model")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}))
    with pytest.raises(UserError, match="Cannot load"):
        Translator.load(f"hf:{folder}", pair="en-de")
    assert not (tmp_path / "ran").exists()


def test_weights_in_torchs_format_give_the_same(folders, tmp_path):
    folder = shutil.copytree(folders("t5"), tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    torch.save(Theirs("t5", folders("t5")).model.state_dict(), folder / "pytorch_model.bin")
    one, other = (
        Translator.load(f"hf:{each}", pair="en-de").score(["Box"], ["Die"]) for each in (folder, folders("t5"))
    )
    assert one == pytest.approx(other)


@pytest.fixture
def captions(shapes, tmp_path, monkeypatch):
    monkeypatch.setattr("mmsimt.models.hub.runners.DEFAULT_POSITIONS", 64)  # keeps a seeded model's output short
    lines = dict.fromkeys((shapes / "test.en").read_text().splitlines())
    (tmp_path / "text").write_text("".join(line.capitalize().replace(" .", ".\n") for line in list(lines)[:30]))
    return tmp_path / "text"


def test_adapt_resumes_and_leaves_a_model_that_holds_only_heads(folders, command, captions, tmp_path, monkeypatch):
    translator, out = shutil.copytree(folders("t5"), tmp_path / "t5"), tmp_path / "adapted"
    arguments = "adapt", f"hf:{translator}", "--pair", "en-de", "--text", captions, "--lag", 3, "--out", out
    update = Trainer.update

    def stop_in_the_second_stage(self, *each, **keywords):
        update(self, *each, **keywords)
        if self.config.objective == "adapt" and self.progress.step == 5:
            signal.raise_signal(signal.SIGTERM)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "update", stop_in_the_second_stage)
        assert command(*arguments).returncode == 128 + signal.SIGTERM
    monkeypatch.setattr(adapt, "score_prefixes", None)  # the lattices were kept
    finished = command(*arguments)
    assert "Resuming" in finished.stderr and "Threshold" in finished.stdout
    assert {path.name for path in out.iterdir()} == {"model.json", "languages.json", "weights.safetensors"}
    adapted, plain = Translator.load(out), Translator.load(f"hf:{translator}", pair="en-de")
    assert adapted.model.direction.policy in finished.stdout
    assert {name.split(".")[1] for name in adapted.model.network.state_dict()} == {"action", "segmenter"}
    assert adapted.translate(LINES[:1], "consecutive") == plain.translate(LINES[:1], "consecutive")
    assert command("translate", out, "--input", captions, "--segment").stdout.count("\n") == 30
    assert (
        "Log-probability"
        in command("inspect", out, "--source", "The ball.", "--target", "Die", "--out", tmp_path / "a.png").stdout
    )
    assert "not empty" in command(*arguments).stderr
    shutil.copy(folders("marian") / "model.safetensors", translator)
    with pytest.raises(UserError, match="not those that this model was made for"):
        Translator.load(out)


def test_adapt_is_a_stage_of_a_config(folders, captions, tiny_config, tmp_path, monkeypatch):
    monkeypatch.setenv("LRU_CACHE_CAPACITY", "")  # so that it is put back
    monkeypatch.delenv("LRU_CACHE_CAPACITY")
    files = {"source": captions.name, "target": captions.name, "images": []}
    system = {"init": f"hf:{folders('t5')}", "lag": 3, "training": {"objective": "adapt"}}
    system["curves"] = {"GSiMT": "gsimt", "AlignAtt": "align-att"}
    overrides = {"data": {"root": tmp_path, "train": files, "valid": files}, "systems.only": system}
    run = mmsimt.run(tiny_config, tmp_path / "run", overrides)
    assert (
        sorted(run.results.system) == ["AlignAtt", "GSiMT"] and "threshold=" in run.translator().model.direction.policy
    )
    assert os.environ["LRU_CACHE_CAPACITY"] == "64"
    with pytest.raises(UserError, match="stays as it is"):
        mmsimt.run(tiny_config, tmp_path / "other", overrides | {"systems.only.training.objective": "multi-path"})


def test_a_word_prior_is_fitted_with_the_policy_and_has_no_say_on_a_whole_sentence(
    folders, captions, shapes, shape_features, tiny_config, command, tmp_path
):
    (tmp_path / "images").write_text("".join(f"test-{number}.png\n" for number in range(30)))
    files = {"source": captions.name, "target": captions.name, "images": "images"}
    system = {"init": f"hf:{folders('t5')}", "model": {"fusion": "prior"}, "training": {"objective": "adapt"}}
    system["curves"] = {}
    data = {"root": tmp_path, "train": files, "valid": files}
    overrides = {"data": data, "features.file": shape_features, "systems.only": system}
    translator = mmsimt.run(tiny_config, tmp_path / "run", overrides).translator()
    assert translator.model.network.fusion.predictor.output.weight.any()
    lines, image = captions.read_text().splitlines()[:2], shapes / "images/test-0.png"
    for spec, same in (("consecutive", True), ("wait-k:k=1", False)):
        right, none = (translator.score(lines, lines, spec, [each] * 2) for each in (image, None))
        assert (right == none) == same
    arguments = "--source", "The ball.", "--image", image, "--out", tmp_path / "a.png"
    assert "With the picture" in command("inspect", tmp_path / "run", *arguments).stdout
    with pytest.raises(UserError, match="fusion: prior"):
        mmsimt.run(tiny_config, tmp_path / "other", overrides | {"systems.only.model.fusion": "adapter"})


@pytest.mark.parametrize(
    ("text", "message"), [("One line.\n", "at least 20"), ("the dog runs .\n" * 50, "ordinary text")]
)
def test_text_that_adapt_cannot_learn_from_is_refused(folders, command, tmp_path, text, message):
    (tmp_path / "text").write_text(text)
    arguments = "--pair", "en-de", "--text", tmp_path / "text", "--out", tmp_path / "out"
    assert message in command("adapt", f"hf:{folders('t5')}", *arguments).stderr and not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", sorted(name for name in shipped_models() if name.startswith("t5-")))
def test_a_shipped_policy_fits_its_translator_and_names_it_by_commit(name):
    """Without downloading it: T5-small is 512 wide."""
    folder, _ = shipped_models()[name]
    card, network = read_card(folder), SimpleNamespace(state_width=512, embedding_width=512)
    options = SignalHead.Options(**card.head_options.get("action", {}))
    heads = Heads({"action": SignalHead(network, options), "segmenter": SentenceTagger(network, None)})
    torch.nn.ModuleDict({"heads": heads}).load_state_dict(load_file(folder / "weights.safetensors"))
    assert name == f"t5-small-{card.pairs[0].pair}" and len(card.pretrained.revision) == 40
    assert parse_policy(card.pairs[0].policy).needs_head == "action"


def test_the_caption_models_notice_names_one_for_ordinary_text(caplog):
    Translator.load("multi30k-en-de").translate(["Parliament ratified the fiscal treaty unanimously."])
    assert "t5-small-en-de" in caplog.text


def test_a_finished_row_is_forgotten_while_the_others_go_on(folders, monkeypatch):
    """Its caches are views of a whole batch's, so a file's memory would grow with every sentence that ends."""
    translator, kept = Translator.load(f"hf:{folders('t5')}", "cpu", "en-de"), []
    predict = HuggingFaceBackend.predict
    monkeypatch.setattr(
        HuggingFaceBackend,
        "predict",
        lambda own, rows, **k: kept.append(len(own._known) - len(rows)) or predict(own, rows, **k),
    )
    translator.translate(LINES, "wait-k:k=2")
    assert set(kept) == {0}


@pytest.mark.parametrize("family", ["t5", "chat"])
def test_bfloat16_gives_nearly_the_same_probabilities(folders, family):
    exact, fast = (
        Translator.load(f"hf:{folders(family)}", "cpu", "en-de", precision=each) for each in ("float32", "bfloat16")
    )
    assert fast.score(LINES, LINES) == pytest.approx(exact.score(LINES, LINES), rel=0.05)
    assert (fast.score(LINES, LINES) != exact.score(LINES, LINES)) == fast_half(torch.device("cpu"))
    assert fast.model.description_digest() != exact.model.description_digest()


def test_local_agreement_in_chunks_writes_only_after_whole_chunks(folders):
    translator = Translator.load(f"hf:{folders('marian')}", "cpu", "en-de")
    for result in translator.translate(LINES, "local-agreement:n=1,chunk=3"):
        assert all(delay % 3 == 0 or delay == result.source_length for delay in result.delays)


def test_the_server_and_the_simuleval_agent_take_one(folders):
    name = f"hf:{folders('marian')}"
    translator = Translator.load(name, "cpu", "en-de")
    (expected,) = translator.translate(LINES[:1])
    client = TestClient(create_app(Service([Offer("marian", translator)], Limits())), "http://localhost")
    assert client.post("/translate", json={"sentences": LINES[:1]}).json()["translations"][0]["text"] == expected.text
    with client.websocket_connect("ws://localhost/stream") as stream:
        stream.send_json({"text": LINES[0], "final": True})
        assert stream.receive_json()["delays"] == expected.delays
    options = {"pair": "en-de", "device": "cpu", "plugin": [], "tokenized": False, "segment": False}
    agent = Agent(SimpleNamespace(model=name, policy=None, image=None, **options))
    assert agent.pushpop(TextSegment(content=LINES[0], finished=True)).content == expected.text

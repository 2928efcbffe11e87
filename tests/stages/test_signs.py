import json

from PIL import Image, ImageDraw, ImageFont

from mmsimt.stages.lettering import FONT
from mmsimt.stages.signs import read_lines_in

LINES = [("THE BALL PULLS IT", 30), ("The box hides", 130), ("the big cup now.", 170), ("The ball hides it.", 210)]


def test_each_block_is_translated_and_drawn_in_its_place(command, tiny_model, translator, tmp_path):
    sign, out = Image.new("RGB", (640, 300), "navy"), tmp_path / "out.jpg"
    for text, left, top in [*((text, 30, top) for text, top in LINES), ("4.50", 500, 210)]:
        ImageDraw.Draw(sign).text((left, top), text, "yellow", ImageFont.truetype(FONT, 32))
    sign.save(path := tmp_path / "sign.png")
    result = command("translate", tiny_model, "--text-in", path, "--out", out, "--format", "jsonl")
    blocks = [*map(json.loads, result.stdout.splitlines())]
    sources = ["The ball pulls it", "The box hides the big cup now.", "The ball hides it."]
    assert [block["source"] for block in blocks] == [sources[0].upper(), *sources[1:], "4.50"]
    first, *others = (each.text for each in translator.translate(sources, "consecutive"))
    assert [block["prediction"] for block in blocks] == [first.upper(), *others, "4.50"]
    drawn = [line.text for line in read_lines_in(Image.open(out))]
    drawn.remove("4.50")
    assert "".join(drawn).replace(" ", "") == "".join([first.upper(), *others]).replace(" ", "")
    assert command("translate", tiny_model, "--text-in", path, "--out", out).stdout.splitlines()[1] == others[0]
    assert "input" in command("translate", tiny_model, "--text-in", path, "--out", path).stderr
    Image.new("RGB", (64, 64)).save(path)
    assert "No text" in command("translate", tiny_model, "--text-in", path).stderr

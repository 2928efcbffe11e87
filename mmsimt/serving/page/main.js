// Joins the controls to two streams: one under an adaptive policy, and one under wait-k.

import { Follower, pushesOf } from "./follower.js";
import { watchPicture } from "./picture.js";
import { averageLag, drawStaircase } from "./staircase.js";

const find = (id) => document.getElementById(id);
const model = await (await fetch("health")).json();
const learned = model.heads.includes("action");
const paths = [
  {
    panel: find("adaptive"),
    slider: find("latency"),
    policy: learned ? "gsimt:threshold" : "adaptive-wait-k:rho_first",
    describe: (value) => `threshold ${value}`,
  },
  { panel: find("fixed"), slider: find("wait"), policy: "wait-k:k", describe: (value) => `k = ${value}` },
];
find("latency").value = /^gsimt:threshold=([\d.]+)$/.exec(model.policy)?.[1] ?? 0.5;
let image = null;
let drawing = null;

function report(problem) {
  find("problem").textContent = problem;
  find("problem").hidden = !problem;
}

function update() {
  report("");
  const pushes = pushesOf(find("source").value);
  for (const { panel, slider, policy, describe, follower } of paths) {
    panel.querySelector("output").textContent = describe(slider.value);
    follower.follow(pushes, String(new URLSearchParams({ policy: `${policy}=${slider.value}`, ...(image && { image }) })));
  }
  requestDraw();
}

function requestDraw() {
  find("target").ariaBusy = "true";
  drawing ??= requestAnimationFrame(draw);
}

// Words that are already on the screen stay, so that only new ones fade in and are read aloud.
function showWords(sentences) {
  const target = find("target");
  const texts = sentences.flatMap(({ words, final }) =>
    words.map((word, at) => word + (final && at === words.length - 1 ? "\n" : " ")),
  );
  texts.forEach((text, at) => {
    const span = target.children[at] ?? target.appendChild(document.createElement("span"));
    if (span.textContent !== text) span.textContent = text;
  });
  while (target.children.length > texts.length) target.lastChild.remove();
  target.scrollTop = target.scrollHeight;
}

function draw() {
  drawing = null;
  showWords(paths[0].follower.sentences);
  const last = paths.map(({ follower }) => follower.sentences.at(-1));
  paths.forEach(({ panel }, at) => {
    const sentence = last[at];
    drawStaircase(panel.querySelector(".staircase"), sentence, last[1 - at]);
    const measurable = sentence?.final && sentence.words.length;
    panel.querySelector(".lag").textContent = measurable ? `${averageLag(sentence).toFixed(1)} words behind` : "";
  });
  find("target").ariaBusy = String(!paths.every(({ follower }) => follower.settled));
}

function languageName(code) {
  return /^[a-z]{2,3}$/.test(code) ? new Intl.DisplayNames("en", { type: "language" }).of(code) : code;
}

for (const side of ["source", "target"]) {
  find(side).lang = model[side];
  find(`${side}-language`).textContent = languageName(model[side]);
}
find("adaptive-name").textContent = learned ? "GSiMT" : "Adaptive wait-k";
find("picture").hidden = !model.takes_image;
for (const path of paths) {
  path.follower = new Follower(requestDraw, report);
  path.slider.oninput = update;
}
if (model.takes_image) {
  const choose = (id) => {
    image = id;
    update();
  };
  watchPicture(model.limits.image_bytes, choose, report);
}
find("source").oninput = update;
window.onresize = requestDraw;
update();

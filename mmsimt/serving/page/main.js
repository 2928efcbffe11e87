// Joins the controls to the streams: one under an adaptive policy, one under wait-k, and one without the picture.

import { watchServer } from "./connection.js";
import { element, find } from "./dom.js";
import { Follower, pushesOf } from "./follower.js";
import { listen } from "./microphone.js";
import { Picture } from "./picture.js";
import { averageLag, drawStaircase } from "./staircase.js";
import { scrollTogether, showTranslation } from "./translation.js";

const MOST_CHARACTERS = 50_000;
const KEPT = ["source", "latency", "wait"]; // for Back and Reload, with the model and the picture

const kept = JSON.parse(sessionStorage.getItem("mmsimt")) ?? {};
const [adaptive, fixed, blind] = [0, 1, 2].map(() => new Follower(requestDraw, refused));
const picture = new Picture(pictureSettings, update, kept.picture);
const followSource = scrollTogether(find("source"), find("target"));
let health = null;
let model = null;
let chosen = null; // the sentence of the staircases; null is the last
let problems = {};
let drawing = null;
let stopListening = null;

function pictureSettings() {
  return model?.takes_image ? { model: model.name, mostBytes: health.limits.image_bytes } : null;
}

function refused({ error, kind }) {
  if (kind === "unknown-image") picture.sendAgain(true);
  else problems.server = error;
}

function languageName(code) {
  return /^[a-z]{2,3}$/.test(code) ? new Intl.DisplayNames("en", { type: "language" }).of(code) : code;
}

function useModel(name) {
  model = health.models.find((each) => each.name === name) ?? health.models[0];
  find("model").value = model.name;
  for (const side of ["source", "target"]) {
    find(side).lang = model[side];
    find(`${side}-language`).textContent = languageName(model[side]);
  }
  find("knows").textContent = model.knows;
  find("examples").replaceChildren(...model.examples.map(exampleButton));
  find("adaptive-name").textContent = model.heads.includes("action") ? "GSiMT" : "Adaptive wait-k";
  find("latency").value = /^gsimt:threshold=([\d.]+)$/.exec(model.policy)?.[1] ?? 0.5;
  find("picture").hidden = !model.takes_image;
  find("microphone").hidden = !health.takes_audio;
}

function exampleButton(text) {
  return Object.assign(element("button", text), { type: "button", onclick: () => append(`${text}\n`, "\n") });
}

function append(text, gap) {
  const source = find("source");
  source.value += (source.value && !source.value.endsWith(gap) && !source.value.endsWith("\n") ? gap : "") + text;
  source.scrollTop = source.scrollHeight;
  edited();
}

// What the server can take of the text.
function readText() {
  const [text, longest] = [find("source").value, health.limits.word_characters];
  const all = pushesOf(text.slice(0, MOST_CHARACTERS), model.unspaced.includes(model.source));
  const isLong = ({ text: word }) => word.length > longest;
  problems.text = text.length > MOST_CHARACTERS && `The page translates the first ${MOST_CHARACTERS.toLocaleString("en")} characters.`;
  problems.word = all.some(isLong) && `A word is past the limit of ${longest.toLocaleString("en")} characters, so it is left out.`;
  return all.map((push) => (isLong(push) ? { ...push, text: "_" } : push));
}

function edited() {
  [chosen, problems] = [null, {}];
  update();
}

function update() {
  if (!model) return;
  const [pushes, threshold, k] = [readText(), Number(Number(find("latency").value).toFixed(4)), find("wait").value];
  const policy = `${model.heads.includes("action") ? "gsimt:threshold" : "adaptive-wait-k:rho_first"}=${threshold}`;
  const image = model.takes_image && picture.detection ? { image: picture.detection.image } : null;
  find("adaptive").querySelector("output").textContent = `threshold ${threshold}`;
  find("fixed").querySelector("output").textContent = `k = ${k}`;
  adaptive.follow(pushes, { model: model.name, policy, ...image });
  fixed.follow(pushes, { model: model.name, policy: `wait-k:k=${k}`, ...image });
  blind.follow(image && !model.needs_image ? pushes : [], { model: model.name, policy });
  const values = Object.fromEntries(KEPT.map((id) => [id, find(id).value.slice(0, MOST_CHARACTERS)]));
  sessionStorage.setItem("mmsimt", JSON.stringify({ ...values, model: model.name, picture: picture.detection }));
  requestDraw();
}

function requestDraw() {
  find("target").ariaBusy = "true";
  drawing ??= requestAnimationFrame(draw);
}

function choose(number) {
  chosen = number;
  draw();
  find("target").children[number]?.scrollIntoView({ block: "nearest", container: "nearest" });
}

function status() {
  if (stopListening) return "Listening. The first time, the server has to load its recogniser.";
  if (adaptive.holding) return "Waiting for the next word, to see whether the sentence ends here. Enter ends it.";
  return "A space sends a word. A full stop or Enter ends the sentence.";
}

function draw() {
  drawing = null;
  const cut = adaptive.cutsSentences && `A sentence is past the limit of ${health.limits.sentence_pieces} subwords, so it was cut.`;
  find("text-problem").textContent = [...Object.values(problems), cut].filter(Boolean).join(" ");
  find("status").textContent = status();
  find("target").ariaBusy = String(![adaptive, fixed, blind].every((follower) => follower.settled));
  if (adaptive.waitsForServer) return; // the last translation stays until there is a new one
  const { sentences } = adaptive;
  const number = Math.min(chosen ?? Infinity, sentences.length - 1);
  const separator = model.unspaced.includes(model.target) ? "" : " ";
  showTranslation(sentences, blind.sentences, number, separator, choose);
  if (chosen === null) followSource();
  find("chooser").hidden = sentences.length < 2;
  find("chosen").textContent = `Sentence ${number + 1} of ${sentences.length}`;
  Object.assign(find("earlier"), { disabled: number < 1, onclick: () => choose(number - 1) });
  Object.assign(find("later"), { disabled: number === sentences.length - 1, onclick: () => choose(number + 1) });
  const shown = [adaptive, fixed].map((follower) => follower.sentences[number]);
  [find("adaptive"), find("fixed")].forEach((panel, at) => {
    const sentence = shown[at];
    drawStaircase(panel.querySelector(".staircase"), sentence, shown[1 - at]);
    panel.querySelector(".sentence").textContent = sentence?.words.join(separator) ?? "";
    const measurable = sentence?.end && sentence.words.length;
    panel.querySelector(".lag").textContent = measurable ? `${averageLag(sentence).toFixed(1)} words behind` : "";
  });
}

function showHeard({ heard, ends }) {
  const words = heard.map((word) => `${word} `);
  for (const end of ends) {
    if (end.heard) words[end.heard - 1] = `${heard[end.heard - 1]}\n`;
    else find("source").value = find("source").value.replace(/ $/, "\n");
  }
  if (words.length || ends.length) append(words.join(""), " ");
}

function setListening(stop, problem = "") {
  [stopListening, problems.microphone] = [stop, problem];
  Object.assign(find("microphone"), { textContent: stop ? "Stop" : "Speak", ariaPressed: Boolean(stop), disabled: false });
  requestDraw();
}

async function toggleMicrophone() {
  find("microphone").disabled = true;
  if (stopListening) return stopListening();
  if (!navigator.mediaDevices) return setListening(null, "A browser gives the microphone only to localhost or to HTTPS.");
  try {
    setListening(await listen(model.name, health.limits.audio_bytes, showHeard, (problem) => setListening(null, problem)));
  } catch (error) {
    setListening(null, `The microphone cannot be used: ${error.message}`);
  }
}

function answered(answer) {
  find("connection").hidden = Boolean(answer);
  if (!answer) return;
  const [isFirst, modelsChanged] = [!health, JSON.stringify(answer.models) !== JSON.stringify(health?.models)];
  health = answer;
  if (modelsChanged) {
    const label = ({ name, source, target }) => `${languageName(source)} to ${languageName(target)}: ${name}`;
    find("model").replaceChildren(...health.models.map((each) => new Option(label(each), each.name)));
    useModel(model?.name ?? kept.model);
    if (isFirst && kept.model === model.name) for (const id of ["latency", "wait"]) find(id).value = kept[id];
    update();
  }
  picture.sendAgain();
  for (const follower of [adaptive, fixed, blind]) follower.resume();
}

find("source").value ||= kept.source ?? "";
find("source").oninput = edited;
find("latency").oninput = find("wait").oninput = update;
find("model").onchange = () => {
  useModel(find("model").value);
  edited();
};
find("microphone").onclick = toggleMicrophone;
window.onresize = () => model && requestDraw();
watchServer(answered);

// The picture: chosen, dropped or pasted; sent to the detector; and shown with its regions.

import { element, find } from "./dom.js";

const SHOWN = 5; // regions, of those that are likely enough; the best is always shown
const LIKELY = 0.5;

function outline({ box: [left, top, right, bottom], label, score }) {
  const region = Object.assign(element("span"), { className: "region" });
  region.classList.toggle("high", top < 0.08); // no room for the name above it
  const sides = { left, top, width: right - left, height: bottom - top };
  for (const [side, share] of Object.entries(sides)) region.style[side] = `${100 * share}%`;
  if (label) region.append(element("span", `${label} ${Math.round(100 * score)}%`));
  return region;
}

function fileOf(preview) {
  return new Blob([Uint8Array.from(atob(preview.split(",")[1]), (character) => character.charCodeAt(0))]);
}

export class Picture {
  detection = null; // the server's answer for the picture in use
  #file = null;
  #sending = null;
  #lost = false; // by the server

  // settings() gives the model's name and the limit on bytes, or null where no picture is taken.
  constructor(settings, onChange, detection) {
    [this.settings, this.onChange, this.detection] = [settings, onChange, detection];
    find("file").onchange = () => {
      this.#choose(find("file").files[0]);
      find("file").value = ""; // so that the same file can be chosen again
    };
    find("remove").onclick = () => {
      this.#use(null, null);
      find("file").focus();
    };
    document.onpaste = ({ clipboardData }) => {
      // An office program copies text together with a picture of that text.
      if (!clipboardData.getData("text/plain")) this.#choose(clipboardData.files[0]);
    };
    document.ondragleave = () => document.body.classList.remove("dragging");
    document.ondragover = document.ondrop = (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dragging", event.type === "dragover");
      if (event.type === "drop") this.#choose(event.dataTransfer.files[0]);
    };
    this.#show();
  }

  // For when the server no longer has it. After Back, only the preview is left to send.
  sendAgain(lost = this.#lost) {
    this.#lost = lost;
    if (lost && this.detection && !this.#sending) this.#choose(this.#file ?? fileOf(this.detection.preview));
  }

  async #choose(file) {
    const { model, mostBytes } = this.settings() ?? {};
    if (!file || !model) return;
    this.#sending = file;
    find("picture-problem").textContent = "";
    find("picture-status").textContent = "Looking…";
    try {
      if (file.size > mostBytes) throw new Error(`The picture is larger than the limit of ${mostBytes / 2 ** 20} MB.`);
      const response = await fetch(`images?${new URLSearchParams({ model })}`, { method: "POST", body: file }).catch(() => {
        throw new Error("The picture could not be sent. Choose it again when the server is back.");
      });
      const answer = await response.json();
      if (!response.ok) throw new Error(answer.detail);
      if (file === this.#sending) this.#use(file, answer);
    } catch (error) {
      if (file !== this.#sending) return;
      this.#sending = null;
      this.#show();
      find("picture-problem").textContent = error.message;
    }
  }

  #use(file, detection) {
    [this.#file, this.detection, this.#sending, this.#lost] = [file, detection, null, false];
    find("picture-problem").textContent = "";
    this.#show();
    this.onChange();
  }

  #show() {
    const { preview, regions = [] } = this.detection ?? {};
    const found = regions.filter(({ score }) => score !== null); // a grid's cells show nothing
    const best = found.filter(({ score }, rank) => !rank || score >= LIKELY).slice(0, SHOWN);
    if (preview) find("preview").src = preview;
    find("frame").hidden = find("remove").hidden = !preview;
    find("invitation").hidden = Boolean(preview);
    find("regions").replaceChildren(...best.map(outline));
    const inUse = found.length ? `Showing ${best.length} of the ${found.length} regions in use.` : "The whole picture is in use.";
    find("picture-status").textContent = preview ? inUse : "A picture helps the model to guess words that are still to come.";
  }
}

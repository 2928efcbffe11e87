// Steps every system through one sentence together. Text enters the page through textContent alone.
"use strict";

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// A step is a read, or one write by every system that has a word ready. Returns the state after each step.
function timeline(sourceLength, delays) {
  let read = 0;
  let written = delays.map(() => 0);
  const states = [{ read, written, action: "start" }];
  for (;;) {
    const next = written.map((count, system) => count + (delays[system][count] <= read ? 1 : 0));
    const writes = next.some((count, system) => count > written[system]);
    if (!writes && read >= sourceLength) return states;
    if (writes) written = next;
    else read += 1;
    states.push({ read, written, action: writes ? "write" : "read" });
  }
}

// A log in subwords holds their number but not their text: draw a square for each, and the whole text below.
function row(name, detail, text, marks, effects, inWords) {
  const heading = element("th", name);
  heading.scope = "row";
  heading.append(element("small", detail));
  const cell = element("td");
  const spaced = text.trim().split(/\s+/);
  const words = spaced.length === marks.length ? spaced : [...spaced.join("")]; // a script without spaces
  const spelt = inWords && words.length === marks.length;
  marks.forEach((mark, position) => {
    const word = element("span", "", `word ${effects[position] ?? ""}`.trim());
    word.append(element("span", spelt ? words[position] : "■"), element("small", mark));
    cell.append(word, " ");
  });
  if (!spelt) cell.append(element("div", text));
  const line = element("tr");
  line.append(heading, cell);
  return line;
}

function reveal(line, count, before) {
  line.querySelectorAll(".word").forEach((word, position) => {
    word.classList.toggle("ahead", position >= count);
    word.classList.toggle("latest", position >= before && position < count);
  });
}

function setUp(box) {
  const { texts, systems, words, pictured, axis } = JSON.parse(box.querySelector("script").textContent);
  const control = (name) => box.querySelector(`[name="${name}"]`);
  const input = control("number");
  const clamp = (value, last) => Math.max(0, Math.min(last, value));
  let listed, rank, step, states, sourceRow, systemRows;

  // The sentences that pass the search, with the largest difference first.
  function list() {
    const wanted = control("search").value.normalize().trim().toLowerCase();
    const has = (place) => [...texts[place], ...systems.map(({ sentences }) => sentences[place][1])].some((text) => text?.toLowerCase().includes(wanted));
    listed = [...texts.keys()].filter((place) => (!control("pictured").checked || pictured[place] === "1") && (!wanted || has(place)));
    const [first, second] = ["first", "second"].map((name) => systems[control(name).value]);
    const difference = (place) => first.sentences[place][3] - (second?.sentences[place][3] ?? 0);
    if (first) listed.sort((one, other) => difference(other) - difference(one));
    control("second").parentElement.hidden = !first;
    showSentence(0);
  }

  // A number that the search has left out clears the search.
  function goTo(place) {
    if (!listed.includes(place)) {
      [control("search").value, control("pictured").checked] = ["", false];
      list();
    }
    showSentence(listed.indexOf(place));
  }

  function showStep(wanted) {
    if (!listed.length) return;
    step = clamp(wanted, states.length - 1);
    const now = states[step];
    const before = states[Math.max(step - 1, 0)];
    reveal(sourceRow, now.read, before.read);
    systemRows.forEach((line, system) => reveal(line, now.written[system], before.written[system]));
    box.querySelector("output").textContent = `Step ${step} of ${states.length - 1}: ${now.action}`;
  }

  function showSentence(wanted) {
    rank = clamp(wanted, listed.length - 1);
    box.querySelector(".found").textContent = listed.length ? `${rank + 1} of ${listed.length} listed` : "No sentence has that.";
    if (!listed.length) return box.querySelector("tbody").replaceChildren();
    const sentence = listed[rank];
    input.value = sentence + 1;
    const [source, reference] = texts[sentence];
    const outputs = systems.map((system) => system.sentences[sentence]);
    const sourceLength = Math.max(...outputs.map(([length]) => length));
    const delays = outputs.map(([, , own]) => own.map((delay) => Math.min(delay, sourceLength)));
    states = timeline(sourceLength, delays);
    sourceRow = row("Source", "", source, Array.from({ length: sourceLength }, (_, position) => position + 1), [], words);
    sourceRow.className = "source";
    systemRows = systems.map(({ label, policy }, system) => {
      const [, text, own, score, marks] = outputs[system];
      return row(label, `${policy}, ${axis} ${score}`, text, own, marks, words);
    });
    box.querySelector("tbody").replaceChildren(sourceRow, ...systemRows, row("Reference", "", reference ?? "", [], [], false));
    showStep(0);
  }

  const keys = {
    ArrowRight: () => showStep(step + 1),
    ArrowLeft: () => showStep(step - 1),
    Home: () => showStep(0),
    End: () => showStep(Infinity),
    ArrowDown: () => showSentence(rank + 1),
    ArrowUp: () => showSentence(rank - 1),
  };
  box.addEventListener("keydown", (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.target === input && (keys[event.key] || event.key === "Enter")) box.focus(); // which also takes its number
    const typing = event.target.matches("select") || (event.target === control("search") && !/Up|Down/.test(event.key));
    if (typing || !keys[event.key]) return;
    event.preventDefault();
    keys[event.key]();
  });
  box.querySelectorAll("button").forEach((button) => button.addEventListener("click", keys[button.dataset.key]));
  input.addEventListener("change", () => goTo(clamp(Math.round(Number(input.value)) - 1, texts.length - 1)));
  for (const name of ["first", "second"]) {
    control(name).append(...systems.map(({ label, policy }, place) => new Option(`${axis} of ${label}, ${policy}`, place)));
  }
  control("second").append(new Option("nothing", ""));
  control("second").selectedIndex = 1;
  for (const name of ["search", "first", "second", "pictured"]) control(name).addEventListener("input", list);
  list();
}

document.querySelectorAll(".stepper").forEach(setUp);

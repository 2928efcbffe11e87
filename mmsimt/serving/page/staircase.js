// Draws a sentence's reads and writes: a column for each source word, and a row for each target word.

const ROW = 20;
const TOP = 66;
const LEFT = 108;
const RIGHT = 36;
const COLUMN = { least: 15, most: 44 };

function element(name, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.textContent = text;
  return node;
}

function shorten(word, length) {
  const characters = [...word];
  return characters.length > length ? `${characters.slice(0, length - 1).join("")}…` : word;
}

// Average lagging (Ma et al., 2019), paced by the translation's own length.
export function averageLag({ source, delays }) {
  const counted = delays.slice(0, delays.indexOf(source.length) + 1 || delays.length);
  const pace = source.length / delays.length;
  return counted.reduce((total, delay, row) => total + delay - row * pace, 0) / counted.length;
}

export function drawStaircase(holder, sentence, other) {
  if (!sentence) return holder.replaceChildren();
  const { source, words, delays } = sentence;
  const column = Math.min(COLUMN.most, Math.max(COLUMN.least, (holder.clientWidth - LEFT - RIGHT) / source.length));
  const x = (read) => LEFT + read * column;
  const y = (written) => TOP + written * ROW;
  const steps = (each) => `M${x(0)} ${y(0)}${each.map((read, row) => `H${x(read)}V${y(row + 1)}`).join("")}`;
  const [right, bottom] = [x(source.length), y(words.length)];
  const grid = [
    ...Array.from({ length: source.length + 1 }, (_, read) => `M${x(read)} ${TOP}V${bottom}`),
    ...Array.from({ length: words.length + 1 }, (_, row) => `M${LEFT} ${y(row)}H${right}`),
  ];
  const told = words.map((word, row) => `${word} after ${delays[row]}`).join(", ");
  const svg = element("svg", { width: Math.floor(right + RIGHT), height: bottom + 4, role: "img", "aria-label": told });
  svg.append(
    element("path", { class: "grid", d: grid.join("") }),
    element("path", { class: "seen", d: `${steps(delays)}H${LEFT}Z` }),
    element("path", { class: "other", d: steps(other?.delays.slice(0, words.length) ?? []) }),
    element("path", { class: "own", d: `${steps(delays)}H${right}` }),
    ...source.map((word, read) =>
      element("text", { transform: `translate(${x(read + 0.5)} ${TOP - 7}) rotate(-55)` }, shorten(word, 10)),
    ),
    ...words.map((word, row) => element("text", { class: "written", x: LEFT - 8, y: y(row) + 14 }, shorten(word, 13))),
  );
  holder.replaceChildren(svg);
}

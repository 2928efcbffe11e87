// Draws a sentence's reads and writes: a column for each source word, and a row for each target word.

const ROW = 20;
const TOP = 70;
const LEFT = 108;
const RIGHT = 40;
const COLUMN = { least: 20, most: 44 }; // in a narrower one, the slanted words would touch

function shape(name, attributes, text = "") {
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

// A sentence that is too wide goes on in a further drawing below.
export function drawStaircase(holder, sentence, other) {
  holder.replaceChildren();
  if (!sentence) return holder.removeAttribute("aria-label");
  const { source, words, delays } = sentence;
  const room = holder.clientWidth - LEFT - RIGHT;
  const parts = Math.ceil(source.length / Math.max(1, Math.floor(room / COLUMN.least)));
  const columns = Math.ceil(source.length / parts);
  const column = Math.min(COLUMN.most, room / columns);
  for (let first = 0; first < source.length; first += columns) {
    const [top, bottom] = [first, first + columns].map((read) => delays.filter((delay) => delay <= read).length);
    const within = (all) => all.slice(top, bottom).map((delay) => Math.max(0, Math.min(delay - first, columns)));
    const part = { source: source.slice(first, first + columns), words: words.slice(top, bottom), delays: within(delays) };
    holder.append(drawPart(part, within(other?.delays ?? []), column));
  }
  holder.role = "img";
  holder.ariaLabel = words.map((word, row) => `${word} after ${delays[row]}`).join(", ");
}

function drawPart({ source, words, delays }, otherDelays, column) {
  const x = (read) => LEFT + Math.min(read, source.length) * column;
  const y = (written) => TOP + written * ROW;
  const steps = (each) => `M${x(0)} ${y(0)}${each.map((read, row) => `H${x(read)}V${y(row + 1)}`).join("")}`;
  const [right, bottom] = [x(source.length), y(words.length)];
  const grid = [
    ...Array.from({ length: source.length + 1 }, (_, read) => `M${x(read)} ${TOP}V${bottom}`),
    ...Array.from({ length: words.length + 1 }, (_, row) => `M${LEFT} ${y(row)}H${right}`),
  ];
  const svg = shape("svg", { width: Math.floor(right + RIGHT), height: bottom + 4 });
  svg.append(
    shape("path", { class: "grid", d: grid.join("") }),
    shape("path", { class: "seen", d: `${steps(delays)}H${LEFT}Z` }),
    shape("path", { class: "other", d: steps(otherDelays) }),
    shape("path", { class: "own", d: `${steps(delays)}H${right}` }),
    ...source.map((word, read) =>
      shape("text", { transform: `translate(${x(read + 0.5)} ${TOP - 7}) rotate(-55)` }, shorten(word, 10)),
    ),
    ...words.map((word, row) => shape("text", { class: "written", x: LEFT - 8, y: y(row) + 14 }, shorten(word, 13))),
  );
  return svg;
}

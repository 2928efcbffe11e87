// The picture: chosen, dropped or pasted; sent to the detector; and shown with its regions.

const SHOWN = 5; // regions, of those that are likely enough; the best is always shown
const LIKELY = 0.5;

const find = (id) => document.getElementById(id);

function outline({ box: [left, top, right, bottom], label, score }) {
  const region = Object.assign(document.createElement("span"), { className: "region" });
  region.classList.toggle("high", top < 0.08); // no room for the name above it
  const sides = { left, top, width: right - left, height: bottom - top };
  for (const [side, share] of Object.entries(sides)) region.style[side] = `${100 * share}%`;
  const name = `${label} ${Math.round(100 * score)}%`;
  if (label) region.append(Object.assign(document.createElement("span"), { textContent: name }));
  return region;
}

// Calls onChange with the id that the server gave the picture, or with null.
export function watchPicture(maxBytes, onChange, onProblem) {
  const invitation = find("picture-status").textContent;
  let latest = null;

  function show(file, status, regions = []) {
    URL.revokeObjectURL(find("preview").src);
    if (file) find("preview").src = URL.createObjectURL(file);
    find("frame").hidden = find("remove").hidden = !file;
    find("invitation").hidden = Boolean(file);
    find("picture-status").textContent = status;
    find("regions").replaceChildren(...regions.map(outline));
  }

  function remove() {
    latest = null;
    find("file").value = "";
    show(null, invitation);
    onChange(null);
  }

  async function choose(file) {
    if (!file) return;
    latest = file;
    try {
      if (file.size > maxBytes) throw new Error(`The picture is larger than the limit of ${maxBytes / 2 ** 20} MB.`);
      show(file, "Looking…");
      const response = await fetch("images", { method: "POST", body: file });
      const answer = await response.json();
      if (file !== latest) return;
      if (!response.ok) throw new Error(answer.detail);
      const found = answer.regions.filter(({ score }) => score !== null); // a grid's cells show nothing
      const best = found.filter(({ score }, rank) => !rank || score >= LIKELY).slice(0, SHOWN);
      show(file, found.length ? `Showing ${best.length} of the ${found.length} regions in use.` : "The whole picture is in use.", best);
      onChange(answer.image);
    } catch (error) {
      if (file !== latest) return;
      remove();
      onProblem(error.message);
    }
  }

  find("file").onchange = () => choose(find("file").files[0]);
  find("remove").onclick = () => {
    remove();
    find("file").focus();
  };
  document.onpaste = (event) => choose(event.clipboardData.files[0]);
  document.ondragleave = () => document.body.classList.remove("dragging");
  document.ondragover = document.ondrop = (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", event.type === "dragover");
    if (event.type === "drop") choose(event.dataTransfer.files[0]);
  };
}

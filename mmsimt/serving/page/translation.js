// The box with the translation.

import { element, find } from "./dom.js";

// The places of the words that are not in the longest sequence which both translations share.
function differing(words, others) {
  const shared = Array.from({ length: words.length + 1 }, () => new Array(others.length + 1).fill(0));
  for (let own = words.length - 1; own >= 0; own--) {
    for (let other = others.length - 1; other >= 0; other--) {
      const skipping = Math.max(shared[own + 1][other], shared[own][other + 1]);
      shared[own][other] = words[own] === others[other] ? shared[own + 1][other + 1] + 1 : skipping;
    }
  }
  const places = new Set();
  for (let own = 0, other = 0; own < words.length; ) {
    if (words[own] === others[other]) [own, other] = [own + 1, other + 1];
    else if (other < others.length && shared[own][other + 1] > shared[own + 1][other]) other++;
    else places.add(own++);
  }
  return places;
}

// What is already on the screen stays, so that only new words fade in and are read aloud.
function fill(parent, names, update) {
  names.forEach((name, at) => {
    if (parent.children[at]?.localName !== name) {
      if (parent.children[at]) parent.children[at].replaceWith(element(name));
      else parent.append(element(name));
    }
    update(parent.children[at], at);
  });
  while (parent.children.length > names.length) parent.lastChild.remove();
}

// `blind` has the same sentences, translated without the picture.
export function showTranslation(sentences, blind, chosen, separator, onChoose) {
  fill(find("target"), sentences.map(() => "p"), (paragraph, number) => {
    const { words, end } = sentences[number];
    const changed = end && blind[number]?.end ? differing(words, blind[number].words) : new Set();
    paragraph.classList.toggle("chosen", number === chosen && sentences.length > 1);
    paragraph.onclick = () => onChoose(number);
    fill(paragraph, words.map((_, at) => (changed.has(at) ? "mark" : "span")), (node, at) => {
      if (node.textContent !== words[at] + separator) node.textContent = words[at] + separator;
    });
  });
  find("legend").hidden = !find("target").querySelector("mark");
}

// Scrolling one box scrolls the other by the same share. Returns the function that makes the second follow now.
export function scrollTogether(first, second) {
  const room = (box) => box.scrollHeight - box.clientHeight;
  const placed = new Map();
  function follow(leader, follower) {
    follower.scrollTop = room(follower) * (room(leader) > 1 ? leader.scrollTop / room(leader) : 1);
    placed.set(follower, follower.scrollTop);
  }
  for (const [leader, follower] of [[first, second], [second, first]]) {
    leader.onscroll = () => {
      if (placed.get(leader) !== leader.scrollTop) follow(leader, follower);
      placed.delete(leader);
    };
  }
  return () => follow(first, second);
}

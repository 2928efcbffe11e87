// Keeps one stream in step with the text box. The server says where sentences end.

import { streamAddress } from "./dom.js";

// The complete words of a text. The last counts as complete once it has closing punctuation.
export function pushesOf(text, unspaced) {
  const pushes = [];
  for (const [, word, space] of text.matchAll(unspaced ? /(\S)(\s*)/gu : /(\S+)(\s*)/g)) {
    if (unspaced || space || /[.!?…]["”’')\]]*$/.test(word)) pushes.push({ text: word, final: space.includes("\n") });
  }
  return pushes;
}

export class Follower {
  holding = false; // the last word waits for the next
  #finished = []; // each {source, words, delays, end, needs}: the pushes that it takes, and that it depends on
  #words = []; // written since, each with the count of pushes that had been read
  #pushes = [];
  #cuts = new Map(); // by the place of a push: "end" the sentence there, or "skip" it
  #sent = []; // the places of the pushes that have no answer yet
  #next = 0;
  #answered = 0;
  #lineStart = 0; // the server counts its delays from here
  #socket = null;
  #query = null;
  #refused = false;

  constructor(onChange, onError) {
    this.onChange = onChange;
    this.onError = onError;
  }

  // A stream takes nothing back, so after an edit it starts again at the sentence that was changed.
  follow(pushes, query) {
    const sameQuery = JSON.stringify(query) === JSON.stringify(this.#query);
    const changed = this.#pushes.findIndex(({ text, final }, at) => pushes[at]?.text !== text || pushes[at].final !== final);
    [this.#pushes, this.#query] = [pushes, query];
    if (!sameQuery || changed >= 0) {
      const first = sameQuery ? changed : 0;
      this.#cuts = new Map([...this.#cuts].filter(([place]) => place + 1 < first));
      this.#rewind(first);
    }
    this.resume();
  }

  // Sends what is new, on a new socket if the last was lost.
  resume() {
    if (this.#refused || this.settled) return;
    if (!this.#socket || this.#socket.readyState > WebSocket.OPEN) this.#connect();
    for (; this.#socket.readyState === WebSocket.OPEN && this.#next < this.#pushes.length; this.#next++) {
      const [{ text, final }, cut] = [this.#pushes[this.#next], this.#cuts.get(this.#next)];
      this.#socket.send(JSON.stringify({ text: cut === "skip" ? "" : text, final: final || Boolean(cut) }));
      this.#sent.push(this.#next);
    }
  }

  // Whether every word has had its answer.
  get settled() {
    return this.#answered === this.#pushes.length;
  }

  // Whether it has words to send, and no socket that has answered since.
  get waitsForServer() {
    return !this.settled && !this.#refused && this.#socket?.readyState !== WebSocket.OPEN;
  }

  get cutsSentences() {
    return this.#cuts.size > 0;
  }

  get sentences() {
    const source = this.#pushes.slice(this.#start, this.#answered).map(({ text }) => text);
    return source.length ? [...this.#finished, this.#sentence(source, this.#words)] : this.#finished;
  }

  get #start() {
    return this.#finished.at(-1)?.end ?? 0;
  }

  #sentence(source, written) {
    const delays = written.map(({ read }) => Math.max(1, Math.min(read - this.#start, source.length)));
    return { source, words: written.map(({ word }) => word), delays };
  }

  #rewind(place) {
    this.#socket?.close();
    this.#finished = this.#finished.filter(({ needs }) => needs <= place);
    [this.#socket, this.#words, this.#sent, this.holding, this.#refused] = [null, [], [], false, false];
    this.#next = this.#answered = this.#lineStart = this.#start;
  }

  #connect() {
    this.#rewind(Infinity);
    const socket = (this.#socket = new WebSocket(streamAddress(this.#query)));
    socket.onopen = () => this.resume();
    socket.onmessage = ({ data }) => {
      if (socket !== this.#socket) return;
      const answer = JSON.parse(data);
      if ("error" in answer) this.#fail(answer);
      else this.#receive(answer);
      this.onChange();
    };
  }

  #fail(answer) {
    if (this.settled) return; // an idle stream opens again with the next word
    if (answer.kind !== "too-long") {
      this.#refused = answer.kind !== "full";
      return this.onError(answer);
    }
    const place = this.#sent[0];
    if (place > this.#start && !this.#cuts.has(place - 1)) this.#cuts.set(place - 1, "end");
    else this.#cuts.set(place, "skip");
    this.#rewind(Infinity);
    this.resume();
  }

  #receive({ words, delays, final, ends = [], holding = false }) {
    this.#answered = this.#sent.shift() + 1;
    this.#words.push(...words.map((word, at) => ({ word, read: this.#lineStart + delays[at] })));
    for (const { source, words: own } of ends) {
      const sentence = this.#sentence(source, this.#words.splice(0, own.length));
      this.#finished.push({ ...sentence, end: this.#start + source.length, needs: this.#answered });
    }
    if (final && this.#start < this.#answered) {
      const source = this.#pushes.slice(this.#start, this.#answered).map(({ text }) => text);
      this.#finished.push({ ...this.#sentence(source, []), end: this.#answered, needs: this.#answered });
    }
    if (final) this.#lineStart = this.#answered;
    this.holding = holding;
  }
}

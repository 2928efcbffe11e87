// Keeps one stream in step with the text box.

// The complete words of a text, each with whether it ends a sentence.
export function pushesOf(text) {
  const pushes = [];
  for (const [, word, space] of text.matchAll(/(\S+)(\s*)/g)) {
    const closes = /[.!?]["”')]*$/.test(word) && !/^((\p{L}\.)+|(mrs?|ms|dr|st|vs)\.)$/iu.test(word);
    const final = closes || space.includes("\n");
    if (final || space) pushes.push({ text: word, final });
  }
  return pushes;
}

export class Follower {
  sentences = []; // each {source, words, delays, final}
  #sent = [];
  #answered = 0;
  #socket = null;
  #query = null;

  constructor(onChange, onProblem) {
    this.onChange = onChange;
    this.onProblem = onProblem;
  }

  // Sends what is new. A stream takes nothing back, so an edit or another setting starts it again.
  follow(pushes, query) {
    const grown = this.#sent.every(({ text, final }, at) => pushes[at]?.text === text && pushes[at].final === final);
    if (!grown || query !== this.#query || this.#socket.readyState > WebSocket.OPEN) this.#restart(query);
    const fresh = pushes.slice(this.#sent.length);
    this.#sent.push(...fresh);
    if (this.#socket.readyState === WebSocket.OPEN) this.#send(fresh);
    if (!pushes.length) this.onChange();
  }

  // Whether every word that was sent has had its answer.
  get settled() {
    return this.#answered === this.#sent.length;
  }

  #restart(query) {
    this.#socket?.close();
    const address = new URL(`stream?${query}`, location.href);
    address.protocol = address.protocol.replace("http", "ws");
    const socket = (this.#socket = new WebSocket(address));
    [this.sentences, this.#sent, this.#answered, this.#query] = [[], [], 0, query];
    let explained = false;
    socket.onopen = () => this.#send(this.#sent);
    socket.onmessage = ({ data }) => {
      if (socket !== this.#socket) return;
      const answer = JSON.parse(data);
      explained = "error" in answer;
      if (!explained) this.#receive(answer);
      else if (!this.settled) this.onProblem(answer.error); // an idle stream just opens again with the next word
    };
    socket.onclose = () => {
      if (socket === this.#socket && !this.settled && !explained) this.onProblem("The connection was lost.");
    };
  }

  #send(pushes) {
    for (const push of pushes) this.#socket.send(JSON.stringify(push));
  }

  #receive({ words, delays, final }) {
    if (this.sentences.at(-1)?.final !== false) this.sentences.push({ source: [], words: [], delays: [] });
    const sentence = this.sentences.at(-1);
    sentence.source.push(this.#sent[this.#answered++].text);
    sentence.words.push(...words);
    sentence.delays.push(...delays);
    sentence.final = final;
    this.onChange();
  }
}

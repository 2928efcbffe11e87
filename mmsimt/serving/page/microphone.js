// Sends the microphone's sound to the server, which answers with the words that it heard.

import { streamAddress } from "./dom.js";

const RATE = 16000;
const LEAST = RATE / 4; // samples in a message
const MOST_WAITING = 60 * RATE;

// Returns the function that stops it. onEnd gets the reason, or "" after a stop.
export async function listen(model, mostBytes, onHeard, onEnd) {
  const audio = { channelCount: 1, echoCancellation: false, noiseSuppression: false };
  const input = await navigator.mediaDevices.getUserMedia({ audio });
  const context = new AudioContext({ sampleRate: RATE });
  const release = () => {
    input.getTracks().forEach((track) => track.stop());
    context.close();
  };
  await context.audioWorklet.addModule(new URL("recorder.js", import.meta.url)).catch((error) => {
    release();
    throw error;
  });
  const recorder = new AudioWorkletNode(context, "recorder", { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" });
  const socket = new WebSocket(streamAddress({ model, audio: true, translate: false }));
  const waiting = [];
  let [busy, stopped, problem] = [true, false, "The connection was lost."];

  function stop() {
    if (stopped) return;
    stopped = true;
    release();
    send();
  }

  // One message at a time: a server that falls behind gets longer ones, and so catches up.
  function send() {
    if (busy || socket.readyState !== WebSocket.OPEN || (waiting.length < LEAST && !stopped)) return;
    busy = true;
    socket.send(waiting.length ? Int16Array.from(waiting.splice(0, mostBytes / 2)) : JSON.stringify({ final: true }));
  }

  function finish(reason) {
    problem = reason;
    socket.close();
  }

  recorder.port.onmessage = ({ data }) => {
    for (const sample of data) waiting.push(Math.round(32767 * Math.max(-1, Math.min(1, sample))));
    if (waiting.length > MOST_WAITING) finish("The server is a minute behind the microphone, so it was turned off.");
    send();
  };
  socket.onopen = () => {
    busy = false;
    send();
  };
  socket.onmessage = ({ data }) => {
    const answer = JSON.parse(data);
    if ("error" in answer) return finish(answer.error);
    onHeard(answer);
    if (answer.final) return finish("");
    busy = false;
    send();
  };
  socket.onclose = () => {
    stop();
    onEnd(problem);
  };
  context.createMediaStreamSource(input).connect(recorder);
  return stop;
}

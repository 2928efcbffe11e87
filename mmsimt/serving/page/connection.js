// Asks the server for its health again and again. A socket to a server that hangs stays open, and says nothing.

const EVERY = 2000; // milliseconds
const PATIENCE = 5000;

// Calls onAnswer with each answer, and with null when there is none.
export async function watchServer(onAnswer) {
  for (;;) {
    const health = await fetch("health", { signal: AbortSignal.timeout(PATIENCE) })
      .then((response) => (response.ok ? response.json() : null))
      .catch(() => null);
    onAnswer(health);
    await new Promise((resolve) => setTimeout(resolve, EVERY));
  }
}

// Requests to the handler. Every URL is relative and fixed, so the token goes nowhere else.
import { askForToken, credentials } from "./token.js";

// The server answers within 4 seconds even if it has no news, and gives up on its store after 20.
const overdueMillis = 7000, giveUpMillis = 30_000;

// get returns the answer's JSON. Its error has a message for the user, and the server's code and status if it answered.
export async function get(path, parameters, signal, onOverdue) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value !== undefined && value !== ""));
  const limited = AbortSignal.any([signal, AbortSignal.timeout(giveUpMillis)]);
  const overdue = onOverdue && setTimeout(onOverdue, overdueMillis);
  let response, body;
  try {
    response = await fetch(`v1/${path}?${query}`, { signal: limited, headers: credentials() });
    body = await response.json();
  } catch {
    // With no body, the checks below say what went wrong.
  } finally {
    clearTimeout(overdue);
  }
  signal.throwIfAborted();
  if (response?.ok && body) return body;
  if (response?.status === 401) askForToken();
  throw Object.assign(new Error(explain(response, body)), { code: body?.error, status: response?.status });
}

function explain(response, problem) {
  if (!response) return "The server cannot be reached.";
  if (!problem?.message) return `The server's answer (status ${response.status}) is not Streambed's. Check any proxy in between.`;
  if (response.status === 403) return `You are not allowed to see this: ${problem.message}.`;
  if (problem.error === "unavailable") return "The server, its store or Temporal is unavailable.";
  const message = problem.message.replace(/^streambed: (invalid \w+: )?/, "");
  return `${message[0].toUpperCase()}${message.slice(1)}.`;
}

// pause waits for a time. It throws once the signal has ended the work, which is what stops a loop.
export async function pause(millis, signal) {
  await new Promise((resolve) => setTimeout(resolve, millis));
  signal.throwIfAborted();
}

// inBackground runs work until the result is aborted, or the parent signal is.
export function inBackground(work, parent) {
  const job = new AbortController(), signal = parent ? AbortSignal.any([parent, job.signal]) : job.signal;
  work(signal).catch((error) => signal.aborted || reportError(error));
  return job;
}

// repeat runs a step every few seconds while the tab is in view, and less often if the step is slow.
export async function repeat(step, signal) {
  for (;;) {
    const began = performance.now();
    await step();
    await pause(Math.min(3000 + 5 * (performance.now() - began), 30_000), signal);
    while (document.hidden) await pause(1000, signal);
  }
}

// The stream that the URL names: finding it, its heading and state, and what to do when a request about it fails.
import { addressOf, currentAddress, href, remember, streamOf } from "./address.js";
import { get, inBackground, pause } from "./api.js";
import { clearDetails, keepDetails, noteTopics, showTopics } from "./details.js";
import { $, element, fill } from "./dom.js";
import { markChosen, updateListed } from "./list.js";
import { Reading } from "./reading.js";
import { kindOf, number, titleOf, toneOf } from "./words.js";

const retryMillis = 1000;
// shown is the id of the stream whose details are kept by detailsJob.
let shown, detailsJob, job;

function showState(text, tone = "") {
  $("#state").className = `badge ${tone}`;
  fill($("#state"), text);
}

const showProblem = (...content) => fill($("#problem"), ...content);

function showHeading(name) {
  document.title = `${titleOf(name)} · Streambed`;
  fill($("#title"), titleOf(name));
  fill($("#about"), kindOf(name), name.run && ` · run ${name.run}`);
}

// A Subject is a stream, as a Reading needs it.
class Subject {
  // isTroubled says that the problem on show is one that an answer ends.
  #isTroubled = false;

  constructor(parameters) {
    this.parameters = parameters;
  }

  onOverdue = () => this.#showTrouble("Not answering", "The server has stopped answering, so what is shown may be out of date.");

  onPage(stream, records) {
    showHeading(stream.name);
    if (stream.closed) showState(`Closed: ${stream.closed}`, toneOf(stream.closed));
    else showState("Live", "good");
    updateListed(stream);
    noteTopics(records.map((record) => record.topic));
  }

  // persist repeats a request while the fault is the server's. After any other failure it says what happened, and ends the job.
  async persist(request, signal) {
    for (;;) {
      try {
        const answer = await request();
        if (this.#isTroubled) showProblem();
        this.#isTroubled = false;
        return answer;
      } catch (error) {
        signal.throwIfAborted();
        if (error.code && error.status < 500) {
          run((signal) => this.#giveUp(error, signal));
          throw error;
        }
        // The server logs each of its own failures, so those are tried less often.
        const hasFailed = error.code === "internal";
        this.#showTrouble(hasFailed ? "Server error" : "Reconnecting", `${error.message} This page keeps trying.`);
        await pause(hasFailed ? 10 * retryMillis : retryMillis, signal);
      }
    }
  }

  #showTrouble(state, message) {
    this.#isTroubled = true;
    showState(state, "bad");
    showProblem(message);
  }

  async #giveUp(error, signal) {
    forgetDetails();
    if (error.code === "not-found") return this.#awaitSuccessor(signal);
    if (error.code === "rolled-back") {
      remember({ at: undefined });
      showProblem("The store was restored from a backup, and some records that were shown are gone. This is the stream as it is now.");
      return open(signal);
    }
    showState("Stopped", "bad");
    showProblem(error.message);
  }

  // awaitSuccessor waits for a stream of the same name. It goes there by itself only if the URL meant no stream in particular.
  async #awaitSuccessor(signal) {
    const { stream: gone, ...name } = this.parameters;
    const fate = gone ? "This stream has been deleted." : "There is no such stream yet. It will open here once it exists.";
    showState(gone ? "Deleted" : "Not found", "bad");
    showProblem(fate);
    for (;;) {
      const next = await get("console/stream", gone ? { ...name, run: undefined } : name, signal).catch(() => signal.throwIfAborted());
      if (next && !gone) return showStream();
      if (next) showProblem(`${fate} `, element("a", { href: href(addressOf(next)) }, "Open the stream that now has its name."));
      await pause(2 * retryMillis, signal);
    }
  }
}

function forgetDetails() {
  detailsJob?.abort();
  shown = undefined;
  clearDetails();
}

function run(work) {
  job?.abort();
  job = inBackground(work);
}

async function open(signal) {
  const address = currentAddress(), subject = new Subject(streamOf(address));
  const stream = await subject.persist(() => get("console/stream", subject.parameters, signal, subject.onOverdue), signal);
  subject.parameters = addressOf(stream);
  remember(subject.parameters);
  markChosen();
  if (shown !== stream.id) {
    shown = stream.id;
    detailsJob = inBackground((signal) => keepDetails(subject.parameters, stream, signal));
  }
  await new Reading(subject, { ...address, at: offsetIn(stream, address.at) }, signal).run(stream);
}

// offsetIn returns the offset to show, or undefined for the end.
function offsetIn({ base, end }, at) {
  if (at === undefined) return undefined;
  if (at === "start") return base;
  if (/^\d+$/.test(at) && Number(at) < end) return Number(at);
  const last = end > 0 ? `The last is ${number(end - 1)}.` : "It has had no record.";
  showProblem(`The stream has no offset “${at}”. ${last}`);
  remember({ at: undefined });
  return undefined;
}

// showStream shows what the URL names.
export function showStream() {
  const address = currentAddress(), isChosen = address.id !== undefined;
  job?.abort();
  if (!shown || shown !== address.stream) forgetDetails();
  else showTopics();
  $("main").hidden = !isChosen;
  $("#welcome").hidden = isChosen;
  $("main").dataset.view = address.view ?? "";
  for (const button of document.querySelectorAll("[aria-label=View] button")) button.ariaPressed = button.value === (address.view ?? "");
  $("#topic").value = address.topic ?? "";
  document.title = "Streambed";
  showProblem();
  markChosen();
  if (!isChosen) return;
  showHeading(address);
  showState("Loading");
  run(open);
}

export function hideStream() {
  job?.abort();
  forgetDetails();
}

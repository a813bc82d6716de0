const [state, reply, ending, drafts, decisions, draft] = ["state", "reply", "ending", "drafts", "decisions", "draft"].map((id) => document.getElementById(id));

// The page keeps nothing: after a reload it reads the stream again from -1, the beginning, less the drafts already retracted.
// After a dropped connection the browser resumes by itself, from the id of the last event.
const source = new EventSource("/streams/v1/workflow/chat-42?offset=-1&superseded=skip&live=sse");

const endings = { canceled: "The reply was stopped.", failed: "The reply failed.", "timed-out": "The reply timed out." };

let author; // The reply's producer. A notice can be of another's records.
source.addEventListener("data", (event) => {
  for (const record of JSON.parse(event.data)) {
    if (record.kind === "superseded" && record.producer === author) {
      retract(record.attempt);
    } else if (record.kind === "aborted") {
      ending.textContent = endings[record.outcome] ?? "The reply was cut short."; // What it had said stays.
    } else if (record.kind === "data" && record.topic === "tokens") {
      author = record.producer;
      ending.replaceChildren();
      reply.append(record.value); // As text, whatever the model said.
    } else if (record.kind === "data" && record.topic === "decisions") {
      decisions.appendChild(document.createElement("li")).append(record.value);
    }
  }
});

source.addEventListener("control", (event) => {
  const { streamClosed, outcome } = JSON.parse(event.data);
  if (streamClosed) source.close();
  say(streamClosed ? `The workflow ${outcome}` : "Live", streamClosed ? "closed" : "live");
});

source.addEventListener("error", () => say(source.readyState === EventSource.CLOSED ? "The stream cannot be read" : "Reconnecting", "away"));

// retract puts away what an earlier attempt of the activity had said.
function retract(attempt) {
  const old = draft.content.cloneNode(true);
  old.querySelector("summary").append(`A draft was retracted. Attempt ${attempt} replaces it.`);
  old.querySelector("del").append(reply.textContent);
  drafts.append(old);
  reply.replaceChildren();
}

function say(text, name) {
  state.textContent = text;
  document.body.dataset.state = name;
}

// The console's controls and keys. Each control changes the URL, and the page shows what the URL says.
import { currentAddress, go } from "./address.js";
import { $, onSubmit } from "./dom.js";
import { startList, stopList } from "./list.js";
import { hideStream, showStream } from "./stream.js";
import { watchToken } from "./token.js";

function chooseTopic() {
  const topic = $("#topic").value;
  if (topic !== (currentAddress().topic ?? "")) go({ topic, at: undefined });
}

// goTo leaves the details, which on a narrow page hide the records.
function goTo(at) {
  const { view } = currentAddress();
  go({ at, view: view === "details" ? undefined : view });
}

onSubmit($("#narrow"), chooseTopic);
$("#topic").addEventListener("change", chooseTopic);
// Clearing the box, or choosing from its list, needs no Enter.
$("#topic").addEventListener("input", (event) => {
  if (!event.target.value || [undefined, "insertReplacementText"].includes(event.inputType)) chooseTopic();
});
$("[aria-label=View]").addEventListener("click", (event) => go({ view: event.target.value }));
$("#start").addEventListener("click", () => goTo("start"));
$("#end").addEventListener("click", () => goTo(undefined));
onSubmit($("#jump"), () => {
  // Offsets are shown with commas.
  goTo($("#offset").value.replace(/[,\s]/g, ""));
  $("#offset").value = "";
  $("#scroller").focus();
});

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const box = { "/": $("#search"), t: $("#topic"), g: $("#offset") }[event.key];
  if (!box?.checkVisibility()) return;
  event.preventDefault();
  box.focus();
  box.select();
});

addEventListener("hashchange", () => {
  if ($("#app").hidden) return;
  const focused = document.activeElement;
  showStream();
  // A narrow page shows the list or the stream, and has just hidden the one with the focus.
  if (!focused.checkVisibility()) ($("main").hidden ? $("#streams [tabindex='0']") : $("#title"))?.focus();
});

watchToken(
  () => {
    startList();
    showStream();
  },
  () => {
    stopList();
    hideStream();
  },
);

// The bearer token, and the form that asks for it. It is kept for this tab alone, and is never in a URL.
import { $, onSubmit } from "./dom.js";

const key = "streambed-token";
// A header cannot carry these.
const unsendable = /[^\x20-\x7e]/u;
let onAsk;

export function credentials() {
  const token = sessionStorage.getItem(key);
  return token && !unsendable.test(token) ? { Authorization: `Bearer ${token}` } : {};
}

export function askForToken() {
  $("#refusal").textContent = credentials().Authorization ? "The server refused that token. Try another." : "";
  sessionStorage.removeItem(key);
  onAsk();
  $("#app").hidden = true;
  $("#login").hidden = false;
  $("#token").focus();
}

// watchToken calls start now and after each sign-in, and stop whenever the form appears.
export function watchToken(start, stop) {
  onAsk = stop;
  function enter() {
    $("#login").hidden = true;
    $("#app").hidden = false;
    $("#logout").hidden = !credentials().Authorization;
    start();
  }
  onSubmit($("#login"), () => {
    const token = $("#token").value.trim(), [odd] = token.match(unsendable) ?? [];
    $("#token").value = "";
    if (odd) {
      const code = odd.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");
      $("#refusal").textContent = `A token cannot contain ${odd} (U+${code}). Copy it again as plain text.`;
      return;
    }
    sessionStorage.setItem(key, token);
    enter();
  });
  $("#logout").addEventListener("click", () => {
    sessionStorage.removeItem(key);
    // This leaves nothing of the streams in the page.
    location.reload();
  });
  enter();
}

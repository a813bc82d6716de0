import { once } from "node:events";
import { createServer } from "node:http";
import { Readable } from "node:stream";
import { DurableStream, IdempotentProducer, stream } from "@durable-streams/client";
import compression from "compression";
import { expect, onTestFinished, test } from "vitest";
import { eventually, markup, newPage } from "./browser.js";

const root = process.env.STREAMBED_URL;

async function send(method, id, body, headers = {}) {
  const response = await fetch(`${root}/v1/stream/${id}`, { method, body, headers: { "Content-Type": "text/plain", ...headers } });
  expect(response.ok).toBe(true);
}

// elsewhere serves an empty page of another origin, and passes the rest to the handler over connections that it can cut.
async function elsewhere(middleware = (_request, _response, next) => next()) {
  const forward = async (request, response) => {
    if (!request.url.startsWith("/v1/")) return response.setHeader("Content-Type", "text/html").end();
    const id = request.headers["last-event-id"];
    const answer = await fetch(root + request.url, { headers: id ? { "Last-Event-ID": id } : {} });
    response.statusCode = answer.status;
    for (const [name, value] of answer.headers) response.setHeader(name, value);
    Readable.from(answer.body ?? []).on("error", () => response.destroy()).pipe(response);
  };
  const server = createServer((request, response) => middleware(request, response, () => forward(request, response))).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const page = await newPage();
  await page.goto(`http://127.0.0.1:${server.address().port}/`);
  return { page, cut: () => server.closeAllConnections() };
}

test("a plain EventSource resumes by itself, and stops at the end", async () => {
  await send("PUT", "tokens", "One");
  const { page, cut } = await elsewhere();
  await page.evaluate(() => {
    window.text = "";
    window.source = new EventSource("/v1/stream/tokens?offset=-1&live=sse");
    source.addEventListener("data", (event) => (text += event.data));
  });
  await eventually(() => page.evaluate("text")).toBe("One");
  cut();
  await send("POST", "tokens", " two\n");
  await eventually(() => page.evaluate("text")).toBe("One two\n");
  await send("POST", "tokens", "\n  three", { "Stream-Closed": "true" });
  await eventually(() => page.evaluate("source.readyState === EventSource.CLOSED")).toBe(true);
  expect(await page.evaluate("text")).toBe("One two\n\n  three");
});

test("events pass the compression middleware as they come", async () => {
  await send("PUT", "compressed", "One");
  const { page } = await elsewhere(compression({ threshold: 0 }));
  const encoding = await page.evaluate(async () => {
    window.text = "";
    new EventSource("/v1/stream/compressed?offset=-1&live=sse").addEventListener("data", (event) => (text += event.data));
    return (await fetch("/v1/stream/compressed")).headers.get("Content-Encoding");
  });
  expect(encoding, "the middleware compresses other responses").toBeTruthy();
  await eventually(() => page.evaluate("text")).toBe("One");
  await send("POST", "compressed", " two");
  await eventually(() => page.evaluate("text")).toBe("One two");
});

test("an EventSource gets text whole, though it connects again inside a character and a line break", async () => {
  await send("PUT", "halves", Buffer.from("caf\xc3", "latin1"));
  const { page, cut } = await elsewhere();
  await page.evaluate(() => {
    window.text = "";
    new EventSource("/v1/stream/halves?offset=-1&live=sse").addEventListener("data", (event) => (text += event.data));
  });
  for (const [before, piece] of [["caf", "\xa9! one\r"], ["café! one\n", "\ntwo"]]) {
    await eventually(() => page.evaluate("text")).toBe(before);
    cut();
    await send("POST", "halves", Buffer.from(piece, "latin1"));
  }
  await eventually(() => page.evaluate("text")).toBe("café! one\ntwo");
});

test.each(["sse", "long-poll"])("the protocol's client gets a character whole by %s", async (live) => {
  await send("PUT", live, Buffer.from("caf\xc3", "latin1"));
  let text = "";
  const following = await stream({ url: `${root}/v1/stream/${live}`, live });
  following.subscribeText((chunk) => void (text += chunk.text));
  await eventually(() => text).toBe("caf");
  await send("POST", live, Buffer.from("\xa9!", "latin1"), { "Stream-Closed": "true" });
  await eventually(() => text).toBe("café!");
});

test("a page of another origin can neither read nor write", async () => {
  await send("PUT", "private", "mine");
  const { page } = await elsewhere(), url = `${root}/v1/stream/private`;
  await expect(page.evaluate((url) => fetch(url).then((response) => response.text()), url)).rejects.toThrow(/Failed to fetch/);
  await page.evaluate((url) => fetch(url, { method: "POST", mode: "no-cors", body: " and theirs" }).catch(() => {}), url);
  expect(await (await fetch(url)).text()).toBe("mine");
});

test("a stream is run neither as a page nor as a script", async () => {
  await send("PUT", "page", markup, { "Content-Type": "text/html" });
  await send("PUT", "script", "window.ran = 1", { "Content-Type": "text/javascript" });
  const page = await newPage();
  await page.goto(`${root}/v1/stream/page`);
  expect(await page.evaluate("[window.ran, window.origin]")).toEqual([undefined, "null"]);
  await page.goto(`${root}/`);
  await expect(page.evaluate(`import("/v1/stream/script")`)).rejects.toThrow(/Failed to fetch/);
});

test("the protocol's client produces, and follows records by topic", async () => {
  const url = `${root}/v1/stream/orders`;
  await DurableStream.create({ url, contentType: "application/json" });
  await send("POST", "orders?topic=other", "-1", { "Content-Type": "application/json" });
  const records = [];
  const following = await stream({ url: `${url}?view=records&topic=placed`, live: "sse" });
  following.subscribeJson(({ items }) => void records.push(...items));

  const writer = new DurableStream({ url: `${url}?topic=placed`, contentType: "application/json" });
  const producer = new IdempotentProducer(writer, "till", { maxBatchBytes: 40 }), sent = Array.from({ length: 300 }, (_, i) => i);
  for (const n of sent) producer.append(JSON.stringify(n));
  await producer.close();
  await eventually(() => records.map((record) => record.value)).toEqual(sent);
  expect(records[0]).toMatchObject({ offset: 1, topic: "placed", kind: "data", producer: "till", attempt: 1 });
  await following.closed;
});

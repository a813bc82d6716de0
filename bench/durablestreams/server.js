// Serves the Durable Streams project's reference server, on files that it syncs at each append: node server.js DIR PORT
import { DurableStreamTestServer } from "@durable-streams/server";

const [dataDir, port] = process.argv.slice(2);
const server = new DurableStreamTestServer({ host: "127.0.0.1", port: Number(port), dataDir });
await server.start();
process.once("SIGTERM", async () => {
  await server.stop();
  process.exit();
});

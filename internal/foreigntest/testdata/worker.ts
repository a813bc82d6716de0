// A worker with no workflows. The test puts the docs' producer.ts beside this file.
import { setTimeout } from "node:timers/promises";
import { activityInfo } from "@temporalio/activity";
import { DefaultLogger, NativeConnection, Runtime, Worker } from "@temporalio/worker";
import { producer } from "./producer.ts";

const [address, namespace, taskQueue, server, token] = process.argv.slice(2);
const open = () => producer(server, { Authorization: `Bearer ${token}` });

const activities = {
  // Its first attempt breaks off half way.
  async reply(words: string[]) {
    const append = open();
    if (activityInfo().attempt === 1) {
      await append("tokens", ["a", "draft"]);
      throw new Error("the model broke off");
    }
    // These are made at once, and must still land in order.
    await Promise.all(words.map((word) => append("tokens", [word])));
    await append("usage", [{ tokens: words.length }]);
    await append("tokens", [], { finish: true });
  },

  // It never heartbeats, so only the stream can stop it.
  async ramble() {
    const append = open();
    for (;;) {
      await append("tokens", ["more"]);
      await setTimeout(5);
    }
  },
};

Runtime.install({ logger: new DefaultLogger("ERROR") });
const connection = await NativeConnection.connect({ address });
const worker = await Worker.create({ connection, namespace, taskQueue, activities });
// The test's end closes this pipe, however that comes.
process.stdin.resume().on("end", () => process.exit());
await worker.run();

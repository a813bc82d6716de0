// Run by TestWorkflowStreamsClient, whose worker has the workflow "host".
import assert from 'node:assert/strict';
import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import { after, test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { Client, Connection } from '@temporalio/client';
import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { WorkflowStreamClient } from '@temporalio/workflow-streams/client';
import { decodePayloadProto, encodePayloadProto } from '@temporalio/workflow-streams/workflow';

const { ADDRESS: address, NAMESPACE: namespace, QUEUE: taskQueue, KEY: key } = process.env;

function seal(payload) {
  const nonce = randomBytes(12);
  const cipher = createCipheriv('aes-128-gcm', key, nonce);
  const data = Buffer.concat([nonce, cipher.update(encodePayloadProto(payload)), cipher.final(), cipher.getAuthTag()]);
  return { metadata: { encoding: Buffer.from('binary/encrypted') }, data };
}

function open({ data }) {
  const cipher = createDecipheriv('aes-128-gcm', key, data.subarray(0, 12)).setAuthTag(data.subarray(-16));
  return decodePayloadProto(Buffer.concat([cipher.update(data.subarray(12, -16)), cipher.final()]));
}

const dataConverter = { payloadCodecs: [{ encode: async (all) => all.map(seal), decode: async (all) => all.map(open) }] };
const connection = await Connection.connect({ address });
after(() => connection.close());

// start returns a workflow and a stream client for it. After loseReply, the next publish is delivered and reported as failed.
async function start(name, type = 'host', options = { taskQueue, args: [{}] }) {
  let lose = false;
  let polls = 0;
  const interceptor = {
    async signal(input, next) {
      await next(input);
      if (lose) {
        lose = false;
        throw new Error('the reply was lost');
      }
    },
    startUpdate: (input, next) => next(input).finally(() => polls++),
  };
  const client = new Client({ connection, namespace, dataConverter, interceptors: { workflow: [interceptor] } });
  const workflowId = `${taskQueue}-${name}`;
  const handle = await client.workflow.start(type, { workflowId, ...options });
  // It flushes only when asked, so that no retry comes by itself.
  const stream = WorkflowStreamClient.create(client, workflowId, { batchInterval: '1 hour' });
  after(() => stream[Symbol.asyncDispose]());
  return {
    handle,
    stream,
    polls: () => polls,
    do: (command) => handle.signal('do', command),
    subscribe: (topics, from = 0) => stream.subscribe(topics, from, { resultType: true }),
    publish(...words) {
      words.map((word) => word.split(':')).forEach(([topic, value]) => stream.topic(topic).publish(value));
      return stream.flush();
    },
    loseReply(...words) {
      lose = true;
      return assert.rejects(this.publish(...words), /reply was lost/);
    },
  };
}

// take returns the next n items as offset=topic:value, less any padding, or all that come before the end.
async function take(subscription, n = Infinity) {
  const words = [];
  for (let next; words.length < n && !(next = await subscription.next()).done; ) {
    words.push(`${next.value.offset}=${next.value.topic}:${next.value.data.replace(/\.+$/, '')}`);
  }
  return words.join(' ');
}

test('publish', async () => {
  const w = await start('publish');
  const values = ['héllo', { a: [1, null] }, new Uint8Array([0, 255]), undefined];
  values.forEach((value) => w.stream.topic('t').publish(value));
  await w.stream.flush();
  const subscription = w.stream.topic('t').subscribe();
  for (const [offset, data] of values.entries()) {
    assert.deepEqual((await subscription.next()).value, { topic: 't', data, offset });
  }
  assert.equal(await w.stream.getOffset(), 4);
});

test('retry', async () => {
  const w = await start('retry');
  await w.loseReply('t:a', 't:b');
  await w.publish('t:c');
  assert.equal(await take(w.subscribe(), 3), '0=t:a 1=t:b 2=t:c');
});

test('filter', async () => {
  const w = await start('filter');
  await w.publish('x:a', 'y:b', 'z:c');
  const subscription = w.subscribe(['x', 'z']);
  assert.equal(await take(subscription, 2), '0=x:a 2=z:c');
  await w.do({ publish: ['y:d'], finish: 'x' });
  await w.do({ publish: ['z:e'] });
  assert.equal(await take(subscription, 1), '5=z:e');
});

test('resume', async () => {
  const w = await start('resume');
  await w.publish('t:a', 't:b', 't:c');
  assert.equal(await take(w.subscribe(), 1), '0=t:a');
  assert.equal(await take(w.subscribe([], 1), 2), '1=t:b 2=t:c');
});

test('paging', async () => {
  const w = await start('paging');
  await w.do({ publish: ['t:a', 't:b', 't:c', 't:d', 't:e'], pad: 300_000 });
  assert.equal(await take(w.subscribe(), 5), '0=t:a 1=t:b 2=t:c 3=t:d 4=t:e');
  assert.equal(w.polls(), 3);
});

test('truncation', async () => {
  const w = await start('truncation');
  await w.do({ publish: ['t:a', 't:b', 't:c'], truncate: 2 });
  await w.do({ publish: ['t:d'] });
  assert.equal(await take(w.subscribe([], 3), 1), '3=t:d');
  assert.equal(await take(w.subscribe([], 1), 2), '2=t:c 3=t:d');
});

test('continue-as-new', async () => {
  const w = await start('continue');
  const subscription = w.subscribe();
  await w.publish('t:0');
  assert.equal(await take(subscription, 1), '0=t:0');
  const rest = take(subscription);
  let sent = 1;
  for (const drain of [false, true]) {
    await w.loseReply(`t:${sent++}`);
    while ((await w.stream.getOffset()) < sent);
    const { runId } = await w.handle.describe();
    await w.do({ publish: [`t:${sent++}`], drain, continue: true });
    while ((await w.handle.describe()).runId === runId);
    await w.publish(`t:${sent++}`);
    while ((await w.stream.getOffset()) < sent);
  }
  await w.do({ end: true });
  assert.equal(await rest, '1=t:1 2=t:2 3=t:3 4=t:4 5=t:5 6=t:6');
});

test('the import', async () => {
  Runtime.install({ logger: new DefaultLogger('ERROR') });
  const native = await NativeConnection.connect({ address });
  const old = `${taskQueue}-library`;
  const workflowsPath = fileURLToPath(new URL('library.js', import.meta.url));
  const worker = await Worker.create({ connection: native, namespace, taskQueue: old, workflowsPath, dataConverter });
  await worker.runUntil(async () => {
    const w = await start('import', 'onTheLibrary', { taskQueue: old, args: [taskQueue] });
    await w.publish('t:a', 't:b', 't:c');
    await w.loseReply('t:d');
    const live = w.subscribe();
    assert.equal(await take(live, 4), '0=t:a 1=t:b 2=t:c 3=t:d');
    const across = take(live, 1);
    await w.handle.signal('move', 2);
    while ((await w.handle.describe()).type !== 'host');
    assert.equal(await across, '4=t:e');
    await w.publish('t:f');
    assert.equal(await take(live, 1), '5=t:f');
    assert.equal(await take(w.subscribe([], 3), 3), '3=t:d 4=t:e 5=t:f');
    await w.do({ publish: ['t:g'], end: true });
    assert.equal(await take(live), '6=t:g');
  }).finally(() => native.close());
});

test('a clean end', async () => {
  const w = await start('end');
  const subscription = w.subscribe();
  await w.publish('t:a');
  assert.equal(await take(subscription, 1), '0=t:a');
  // The subscriber is between polls, and two pages behind, when the workflow returns.
  await w.do({ publish: ['t:b', 't:c'], pad: 500_000, end: true });
  assert.equal(await take(subscription), '1=t:b 2=t:c');
  await w.handle.result();
});

// A workflow on the library itself, which moves to the Go worker when it continues as new.
import { allHandlersFinished, condition, defineSignal, makeContinueAsNewFunc, setHandler } from '@temporalio/workflow';
import { WorkflowStream } from '@temporalio/workflow-streams/workflow';

export async function onTheLibrary(taskQueue) {
  const stream = new WorkflowStream();
  let truncate;
  setHandler(defineSignal('move'), (upTo) => void (truncate = upTo));
  await condition(() => truncate !== undefined);
  stream.truncate(truncate);
  stream.topic('t').publish('e');
  stream.detachPollers();
  await condition(allHandlersFinished);
  await makeContinueAsNewFunc({ workflowType: 'host', taskQueue })({ state: stream.getState() });
}

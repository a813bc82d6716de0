// Package commit takes a Workflow Task from its arrival at a worker to the promotion of its effects.
//
//  1. A gRPC interceptor sees the task arrive. It takes out any wake, and adds a private query (arrive.go).
//  2. The task's code runs. Its [runstate.Host] reads the stream for it, or in a replay the stamps (host.go).
//  3. The SDK answers the private query, which hands over the task's effects.
//  4. The interceptor sees the completion. It stages the effects and stamps the completion (stage.go),
//     sends it, and promotes the stage if the server accepts it (complete.go).
//  5. After an error or a crash, any process settles the stage from History (settle.go).
//
// A task with no effects skips the store altogether. A sub-agent's records are staged in the stream that it
// shares (subagent.go), and any run may look at other streams than its own (others.go).
package commit

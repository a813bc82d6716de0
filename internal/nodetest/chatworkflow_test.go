//go:build node

package nodetest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/web/chat"
)

// A script is what the test's user says: the stages of the reply, in order. The activities of a stage run at once.
type script [][]scriptedActivity

type scriptedActivity struct {
	// Attempts has each attempt's steps. If there are none, the workflow publishes Publish.
	Attempts [][]step
	Publish  []chat.Part
	// SubAgent is run by a child workflow, which then finishes the topic.
	SubAgent script
	// Optional says that the reply goes on if the activity fails.
	Optional bool
}

// A step does one of these.
type step struct {
	Send json.RawMessage `json:",omitempty"`
	// Await names a gate, which the test opens.
	Await string
	Fail  bool
}

// secretCause must never reach a client.
const secretCause = "the password is hunter2"

func scriptedChat(ctx workflow.Context) error {
	stop := func() {}
	// rest is what follows a request for approval, or a call of the client's tool.
	var rest script
	err := workflow.SetUpdateHandler(ctx, "turn", func(ctx workflow.Context, turn chat.Turn) error {
		return provider.Reply(ctx, turn, func(reply provider.Topic[chat.Part]) (err error) {
			ctx, stop = workflow.WithCancel(ctx)
			if turn.Message != nil {
				rest = nil
				err = json.Unmarshal([]byte(turn.Message.Text), &rest)
			} else {
				err = echoAnswers(ctx, turn, reply)
			}
			for ; err == nil && len(rest) > 0; rest = rest[1:] {
				if len(rest[0]) == 0 {
					rest = rest[1:]
					break
				}
				err = runStage(ctx, rest[0], reply)
			}
			return err
		})
	})
	if err != nil {
		return err
	}
	for {
		var action string
		workflow.GetSignalChannel(ctx, "control").Receive(ctx, &action)
		switch action {
		case "stop":
			stop()
		case "fail":
			return errors.New(secretCause)
		case "continue-as-new":
			return workflow.NewContinueAsNewError(ctx, scriptedChat)
		}
	}
}

// echoAnswers shows the test what the workflow was given.
func echoAnswers(ctx workflow.Context, turn chat.Turn, reply provider.Topic[chat.Part]) (err error) {
	for _, approval := range turn.Approvals {
		if approval.Approved {
			err = errors.Join(err, reply.Publish(ctx, chat.Part{ToolResult: &chat.ToolResult{CallID: approval.CallID, Output: "approved"}}))
		}
	}
	for _, result := range turn.Results {
		err = errors.Join(err, reply.Publish(ctx, chat.Part{Text: fmt.Sprint(result.CallID, " gave ", result.Output)}))
	}
	return err
}

func runStage(ctx workflow.Context, stage []scriptedActivity, reply provider.Topic[chat.Part]) error {
	futures := map[int]workflow.Future{}
	for i, a := range stage {
		for _, part := range a.Publish {
			if err := reply.Publish(ctx, part); err != nil {
				return err
			}
		}
		if a.SubAgent != nil {
			futures[i] = workflow.ExecuteChildWorkflow(provider.ShareStream(ctx), subAgent, reply.Name(), a.SubAgent)
		} else if len(a.Attempts) > 0 {
			futures[i] = workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
				StartToCloseTimeout: 5 * time.Minute, HeartbeatTimeout: heartbeatTimeout(a),
				RetryPolicy: &temporal.RetryPolicy{InitialInterval: time.Millisecond, MaximumAttempts: int32(len(a.Attempts))},
			}), act, reply.Name(), a.Attempts)
		}
	}
	for i, a := range stage {
		if future := futures[i]; future != nil {
			if err := future.Get(ctx, nil); err != nil && !a.Optional {
				return err
			}
		}
	}
	return nil
}

func subAgent(ctx workflow.Context, topic string, stages script) error {
	reply := provider.NewTopic[chat.Part](topic)
	for _, stage := range stages {
		if err := runStage(ctx, stage, reply); err != nil {
			return err
		}
	}
	return reply.Finish(ctx)
}

// heartbeatTimeout is set only where a worker is to be killed, so that a loaded machine causes no retry.
func heartbeatTimeout(a scriptedActivity) time.Duration {
	if first := a.Attempts[0]; len(first) > 0 && strings.HasSuffix(first[len(first)-1].Await, "/death") {
		return 4 * time.Second
	}
	return 0
}

func act(ctx context.Context, topic string, attempts [][]step) error {
	p, err := provider.NewTopic[json.RawMessage](topic).Producer(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		for ; ctx.Err() == nil; time.Sleep(time.Second / 4) {
			activity.RecordHeartbeat(ctx)
		}
	}()
	for _, s := range attempts[activity.GetInfo(ctx).Attempt-1] {
		switch {
		case s.Fail:
			err = errors.New(secretCause)
		case s.Await != "":
			err = awaitGate(ctx, s.Await)
		default:
			err = p.Send(ctx, s.Send)
		}
		if err != nil {
			return err
		}
	}
	return p.Finish(ctx)
}

func awaitGate(ctx context.Context, name string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, os.Getenv(controlEnv)+"/gate/"+name, nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

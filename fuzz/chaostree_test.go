package fuzz

import (
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

const (
	chaosTreeID     = "chaos-tree"
	chaosFollowerID = "chaos-follower"
	// chaosFollowedInRun is how many records the follower reads before it continues as new.
	chaosFollowedInRun = 10
)

var chaosNoteTopic = provider.NewTopic[string]("notes")

// A chaosRole is what a workflow in the tree does.
type chaosRole string

const (
	roleRoot chaosRole = "root"
	// roleReads reads its activity's records from the shared stream.
	roleReads chaosRole = "reads"
	// roleRetried fails its first run, which has had an activity and a child.
	roleRetried   chaosRole = "retried"
	roleFails     chaosRole = "fails"
	roleCanceled  chaosRole = "canceled"
	roleContinues chaosRole = "continues"
	roleLeaf      chaosRole = "leaf"
)

// chaosChildren are the roles that each role starts, all at once.
var chaosChildren = map[chaosRole][]chaosRole{
	roleRoot:      {roleReads, roleRetried, roleFails, roleCanceled, roleContinues},
	roleRetried:   {roleLeaf},
	roleContinues: {roleFails},
}

// chaosAgent is every workflow of the tree. All that it publishes is a nonce that only an accepted task leaves in History.
func chaosAgent(ctx workflow.Context, role chaosRole) error {
	info := workflow.GetInfo(ctx)
	ctx = withChaosActivityOptions(ctx)
	cause := publishNonce(ctx)
	running := workflow.ExecuteActivity(ctx, "chaos", cause)
	switch role {
	case roleReads:
		if err := readOwnActivity(ctx, cause, running); err != nil {
			return err
		}
	case roleCanceled:
		// The cancellation races with the activity.
		workflow.SignalExternalWorkflow(ctx, info.ParentWorkflowExecution.ID, "", "cancel", nil)
		ctx.Done().Receive(ctx, nil)
		publishNonce(ctx)
		return ctx.Err()
	}
	runChaosChildren(provider.ShareStream(ctx), cause, chaosChildren[role])
	if err := running.Get(ctx, nil); err != nil {
		return err
	}
	publishNonce(ctx)
	switch {
	case role == roleFails, role == roleRetried && info.Attempt == 1:
		return errors.New("the role says to fail")
	case role == roleContinues:
		return workflow.NewContinueAsNewError(ctx, "agent", roleLeaf)
	case role == roleRoot && !workflow.GetSignalChannel(ctx, "stop").ReceiveAsync(nil):
		return workflow.NewContinueAsNewError(ctx, "agent", roleRoot)
	}
	return nil
}

func publishNonce(ctx workflow.Context) (nonce string) {
	err := workflow.SideEffect(ctx, func(workflow.Context) any { return rand.Text() }).Get(&nonce)
	if err := errors.Join(err, chaosNoteTopic.Publish(ctx, nonce)); err != nil {
		panic(err)
	}
	return nonce
}

// runChaosChildren publishes after each result, however that child ended.
func runChaosChildren(ctx workflow.Context, cause string, roles []chaosRole) {
	results := workflow.NewSelector(ctx)
	for _, role := range roles {
		options := workflow.ChildWorkflowOptions{WorkflowID: fmt.Sprint("chaos-", role, "-", cause)}
		if role == roleRetried {
			options.RetryPolicy = &temporal.RetryPolicy{InitialInterval: time.Millisecond}
		}
		childCtx, cancel := workflow.WithCancel(workflow.WithChildOptions(ctx, options))
		child := workflow.ExecuteChildWorkflow(childCtx, "agent", role)
		results.AddFuture(child, func(workflow.Future) { publishNonce(ctx) })
		if role == roleCanceled {
			workflow.Go(ctx, func(ctx workflow.Context) {
				workflow.GetSignalChannel(ctx, "cancel").Receive(ctx, nil)
				cancel()
			})
		}
	}
	for range roles {
		results.Select(ctx)
	}
}

func readOwnActivity(ctx workflow.Context, cause string, running workflow.Future) error {
	reader, read := chaosTokenTopic.Reader(ctx, streambed.End()), map[string]bool{}
	defer reader.Close()
	for record, err := range reader.Until(ctx, running) {
		if err != nil {
			return err
		}
		read[record.Value] = true
	}
	var result chaosResult
	err := running.Get(ctx, &result)
	for sequence := range int64(chaosTokens) {
		if token := chaosToken(cause, result.Attempt, sequence); err == nil && !read[token] {
			err = fmt.Errorf("the reader missed %q", token)
		}
	}
	return err
}

// chaosFollower copies to its own stream what it reads in the tree's, through continue-as-new, until that closes.
func chaosFollower(ctx workflow.Context) error {
	reader := chaosNoteTopic.ReaderOn(ctx, streambed.Name{Owner: streambed.OwnerWorkflow, ID: chaosTreeID}).Pace(100 * time.Millisecond)
	for range chaosFollowedInRun {
		record, err := reader.Next(ctx)
		if errors.Is(err, streambed.ErrStreamClosed) {
			return nil
		}
		if err := errors.Join(err, chaosNoteTopic.Publish(ctx, chaosLine(record.Workflow(), record.Kind, record.Offset, record.Value))); err != nil {
			return err
		}
	}
	return workflow.NewContinueAsNewError(ctx, "follower")
}

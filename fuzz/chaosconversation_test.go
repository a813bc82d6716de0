package fuzz

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

// A chaosFate is what a turn's activity is meant to come to. Kills and lost messages may bring it to another end, and History says which.
type chaosFate int

const (
	fateSucceeds chaosFate = iota
	fateRetried
	// fateCached fails after a draft, and its retry opens no producer.
	fateCached
	fateFails
	fateTimesOut
	fateCanceled
	fateCanceledAndAwaited
	fateResetWhileRunning
	fateResetBetweenAttempts
	fateCheckpoints
	// fateAbandoned is still running when its run ends. It is last, since only a run's last turn can have it.
	fateAbandoned
	// fateNone is that of the turn which ends a run, and has no activity.
	fateNone
)

const (
	chaosRows = 4
	// An import checkpoints after each chaosRows of its rows.
	chaosImportRows = 3 * chaosRows
)

// A chaosScript is a run's input.
type chaosScript struct {
	Turns []chaosTurn
	// Fails says that the run's first attempt does, after its turns.
	Fails bool
	// Next is the script to continue as new with.
	Next *chaosScript
}

type chaosTurn struct {
	Fate chaosFate
	// Publishes says that the task which begins the turn publishes. Otherwise that task does not use the stream.
	Publishes bool
	// Row is what it publishes. A side effect fills it in, which leaves the turn in History.
	Row chaosRow
}

// A chaosRow is a record's value, which says who wrote it.
type chaosRow struct {
	Run  string
	Turn int
	// Nonce is unique to the task that began the turn.
	Nonce string
	// These are zero in the workflow's own records. Started is Temporal's time for the attempt, in Unix microseconds.
	Attempt int32
	Started int64
	Index   int
}

var chaosRowTopic = provider.NewTopic[chaosRow]("rows")

// chaosConversation takes its turns one after the other. So whatever a turn writes was caused by the task that moved on from the one before.
func chaosConversation(ctx workflow.Context, script chaosScript) error {
	for i, turn := range script.Turns {
		err := workflow.SideEffect(ctx, func(workflow.Context) any {
			turn.Row = chaosRow{Run: workflow.GetInfo(ctx).WorkflowExecution.RunID, Turn: i, Nonce: rand.Text()}
			return turn
		}).Get(&turn)
		if err == nil && turn.Publishes {
			err = chaosRowTopic.Publish(ctx, turn.Row)
		}
		if err != nil {
			panic(err)
		}
		if turn.Fate != fateNone {
			takeChaosTurn(ctx, turn)
		}
	}
	switch {
	case script.Fails && workflow.GetInfo(ctx).Attempt == 1:
		return errors.New("the script says to fail")
	case script.Next != nil:
		return workflow.NewContinueAsNewError(ctx, "conversation", script.Next)
	}
	return nil
}

func takeChaosTurn(ctx workflow.Context, turn chaosTurn) {
	options := workflow.ActivityOptions{
		StartToCloseTimeout: 2 * time.Second, WaitForCancellation: turn.Fate == fateCanceledAndAwaited,
		RetryPolicy: &temporal.RetryPolicy{InitialInterval: time.Millisecond, MaximumInterval: 10 * time.Millisecond},
	}
	if turn.Fate == fateFails || turn.Fate == fateTimesOut {
		options.RetryPolicy.MaximumAttempts = 2
	}
	if turn.Fate == fateTimesOut {
		options.StartToCloseTimeout = 700 * time.Millisecond
	}
	cancelable, cancel := workflow.WithCancel(workflow.WithActivityOptions(ctx, options))
	answer := workflow.ExecuteActivity(cancelable, "answer", turn)
	if turn.Fate == fateCanceled || turn.Fate == fateCanceledAndAwaited || turn.Fate == fateAbandoned {
		workflow.GetSignalChannel(ctx, turn.Row.Nonce).Receive(ctx, nil)
		if turn.Fate == fateAbandoned {
			return
		}
		cancel()
	}
	_ = answer.Get(ctx, nil) // The conversation goes on, however it ended.
}

// chaosAnswer is a turn's activity. If it ends by itself, its result or its error's details say how many rows it has.
func chaosAnswer(ctx context.Context, turn chaosTurn) (rows int, err error) {
	info := activity.GetInfo(ctx)
	if turn.Fate == fateCached && info.Attempt > 1 {
		return 0, nil
	}
	a := &chaosAttempt{row: turn.Row}
	a.row.Run, a.row.Attempt, a.row.Started = info.WorkflowExecution.RunID, info.Attempt, info.StartedTime.UnixMicro()
	if a.producer, err = chaosRowTopic.Producer(ctx); err != nil {
		return 0, err
	}
	err = a.meet(ctx, turn.Fate)
	if aborted, ok := errors.AsType[*streambed.AbortedError](err); ok {
		fmt.Println("refused", aborted.Outcome)
	} else if errors.As(err, new(*streambed.StaleAttemptError)) {
		fmt.Println("refused stale")
	}
	return a.row.Index, err
}

type chaosAttempt struct {
	producer *provider.Producer[chaosRow]
	// row is the next to write.
	row chaosRow
}

func (a *chaosAttempt) meet(ctx context.Context, fate chaosFate) error {
	if fate == fateCheckpoints {
		return a.importRows(ctx)
	}
	if err := a.write(ctx, chaosRows); err != nil {
		return err
	}
	info := activity.GetInfo(ctx)
	run := info.WorkflowExecution
	resets := fate == fateResetWhileRunning || fate == fateResetBetweenAttempts
	switch {
	case fate == fateFails, info.Attempt == 1 && (fate == fateRetried || fate == fateCached || resets):
		return a.fail(0)
	case resets && info.Attempt == 2:
		request := fmt.Sprintln("reset", run.ID, run.RunID, info.ActivityID)
		if fate == fateResetBetweenAttempts {
			time.AfterFunc(200*time.Millisecond, func() { fmt.Print(request) })
			return a.fail(time.Second)
		}
		fmt.Print(request)
		return a.writeUntilRefused(ctx)
	case fate == fateTimesOut:
		return a.writeUntilRefused(ctx)
	case fate == fateCanceled, fate == fateCanceledAndAwaited, fate == fateAbandoned:
		// This is the user, who has seen enough.
		if err := activity.GetClient(ctx).SignalWorkflow(ctx, run.ID, run.RunID, a.row.Nonce, nil); err != nil {
			return err
		}
		if fate == fateCanceledAndAwaited {
			return a.writePastCancellation(ctx)
		}
		return a.writeUntilRefused(ctx)
	}
	return nil
}

func (a *chaosAttempt) write(ctx context.Context, rows int) error {
	for range rows {
		if err := a.producer.Send(ctx, a.row); err != nil {
			return err
		}
		a.row.Index++
	}
	return nil
}

func (a *chaosAttempt) fail(nextRetryDelay time.Duration) error {
	return temporal.NewApplicationErrorWithOptions("the script says to fail", "Scripted",
		temporal.ApplicationErrorOptions{Details: []any{a.row.Index}, NextRetryDelay: nextRetryDelay})
}

// writeUntilRefused heeds neither a cancellation nor a timeout, so only the stream can stop it. It gives up if that does not.
func (a *chaosAttempt) writeUntilRefused(ctx context.Context) error {
	for range 150 {
		if err := a.write(context.WithoutCancel(ctx), 1); err != nil {
			return err
		}
		time.Sleep(30 * time.Millisecond)
	}
	return errors.New("nothing stopped the attempt")
}

func (a *chaosAttempt) writePastCancellation(ctx context.Context) error {
	for ctx.Err() == nil {
		activity.RecordHeartbeat(ctx)
		time.Sleep(30 * time.Millisecond)
	}
	if err := a.write(context.WithoutCancel(ctx), chaosRows); err != nil {
		return err
	}
	return temporal.NewCanceledError(a.row.Index)
}

// importRows goes on from its checkpoint. Its first two attempts fail two rows past their own.
func (a *chaosAttempt) importRows(ctx context.Context) error {
	if activity.HasHeartbeatDetails(ctx) {
		if err := activity.GetHeartbeatDetails(ctx, &a.row.Index); err != nil {
			return err
		}
	}
	for a.row.Index < chaosImportRows {
		if err := a.write(ctx, chaosRows); err != nil {
			return err
		}
		if err := provider.Checkpoint(ctx, a.row.Index); err != nil {
			return err
		}
		if a.row.Attempt <= 2 {
			return errors.Join(a.write(ctx, 2), errors.New("the script says to fail"))
		}
	}
	return nil
}

package reply

import (
	"cmp"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/web/chat"
)

// What users are told. No cause is named, since it may be of the server's internals.
const (
	stoppedText     = "The reply was stopped."
	failedText      = "The reply failed."
	interruptedText = "The reply cannot be read just now."
)

// progress is what a [Fold] knows of its reply's beginning and end.
type progress struct {
	// turn is the block that began the reply. undone says that one was taken back, by a retry or a reset of the workflow.
	turn   *block
	undone bool
	// finished says that the owner's Finish stands, at finishedAt.
	finished   bool
	finishedAt int64
	// aborted is the outcome of an activity that wrote to the reply and did not succeed, if nothing has been written since.
	aborted streambed.Outcome
	// abandoned is the outcome of an owner that is a sub-agent, and has ended during the reply.
	abandoned streambed.Outcome
	// closed is the stream's outcome, once all of it has been read.
	closed streambed.Outcome
	// lost says that some of the reply is missing.
	lost bool
	// afterTruncation says that the read began past offset 0, so the first record that it met may not be the reply's first.
	afterTruncation bool
}

// TurnID returns the id of the turn that the reply is to.
func (f *Fold) TurnID() string { return f.turnID }

// Turn returns that turn. It is nil unless the record that began the reply stands.
func (f *Fold) Turn() *chat.Turn {
	if f.turn == nil {
		return nil
	}
	return f.turn.value.(*chat.Turn)
}

// Ended reports whether no more of the reply will come.
func (f *Fold) Ended() bool {
	return f.finished || f.abandoned != "" || f.closed != "" || f.lost || (f.undone && f.turn == nil)
}

// Ending says how the reply ended. One that has not counts as failed.
func (f *Fold) Ending() Ending {
	var stated streambed.Outcome
	for _, b := range f.blocks {
		switch value := b.value.(type) {
		case failure:
			return Ending{streambed.Failed, string(value)}
		case streambed.Outcome:
			stated = value
		}
	}
	switch outcome := cmp.Or(stated, f.inferOutcome()); {
	case f.lost:
	case outcome == streambed.Completed:
		return Ending{Outcome: outcome}
	case outcome == streambed.Canceled:
		return Ending{outcome, stoppedText}
	}
	return Ending{streambed.Failed, failedText}
}

// inferOutcome is for a reply whose workflow has not said how it ended.
func (f *Fold) inferOutcome() streambed.Outcome {
	switch {
	case f.finished:
		return cmp.Or(f.aborted, streambed.Completed)
	case cmp.Or(f.abandoned, f.closed) == streambed.Canceled:
		return streambed.Canceled
	}
	return streambed.Failed
}

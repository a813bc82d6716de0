package streambed

import (
	"fmt"
	"slices"
	"unicode/utf8"
)

// Owner is the kind of thing whose life a stream shares.
type Owner string

// The kinds of owner.
const (
	// OwnerNone marks a standalone stream, which lives until it is deleted.
	OwnerNone Owner = ""
	// OwnerWorkflow marks the stream of a chain of workflow runs.
	OwnerWorkflow Owner = "workflow"
	// OwnerWorkflowActivity marks the own stream of one activity of a workflow, shared by its attempts.
	OwnerWorkflowActivity Owner = "workflow-activity"
	// OwnerActivity marks the stream of a standalone activity.
	OwnerActivity Owner = "activity"
)

// A Name says whose stream this is. Name{ID: "orders"} is a standalone stream.
// It is plain data, fit to be a workflow's argument or result.
type Name struct {
	Owner     Owner  `json:"owner,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	// ID is the workflow's or standalone activity's id, or a standalone stream's own name.
	ID string `json:"id"`
	// Activity is the activity's id, for [OwnerWorkflowActivity] alone.
	Activity string `json:"activity,omitempty"`
	// Run is the first run of a workflow's chain, the run that scheduled an
	// activity, or a standalone activity's run. An owned stream with no Run awaits
	// its owner: see [Store.Create].
	Run string `json:"run,omitempty"`
	// Channel, if set, makes this the log of a notification channel, which is linked
	// to the owner or, with none, has that name for its ID too. See package channel.
	Channel string `json:"channel,omitempty"`
}

// String describes the stream for people.
func (n Name) String() string {
	s := fmt.Sprintf("%q", n.ID)
	if n.Owner == OwnerWorkflowActivity {
		s = fmt.Sprintf("activity %q of workflow %s", n.Activity, s)
	} else if n.Owner != OwnerNone {
		s = string(n.Owner) + " " + s
	}
	if n.Channel != "" && n.Owner == OwnerNone {
		s = "channel " + s
	} else if n.Channel != "" {
		s = fmt.Sprintf("channel %q of %s", n.Channel, s)
	}
	if n.Run != "" {
		s += fmt.Sprintf(" (run %q)", n.Run)
	}
	if n.Namespace != "" {
		s += fmt.Sprintf(" in namespace %q", n.Namespace)
	}
	return s
}

// Validate returns an error matching [ErrInvalid], or a [*LimitError], if no stream can have this name.
func (n Name) Validate() error {
	switch {
	case !slices.Contains([]Owner{OwnerNone, OwnerWorkflow, OwnerWorkflowActivity, OwnerActivity}, n.Owner):
		return fmt.Errorf("%w: unknown owner %.40q", ErrInvalid, n.Owner)
	case n.Owner == OwnerNone && n.Run != "":
		return fmt.Errorf("%w: a standalone stream has no run", ErrInvalid)
	case (n.Owner == OwnerWorkflowActivity) != (n.Activity != ""):
		return fmt.Errorf("%w: the stream of a workflow's activity, and no other, names an activity", ErrInvalid)
	case n.ID == "":
		return fmt.Errorf("%w: the stream's ID is empty", ErrInvalid)
	}
	for _, part := range [...]string{n.Namespace, n.ID, n.Activity, n.Run, n.Channel} {
		if err := validateID("stream name", part); err != nil {
			return err
		}
	}
	return nil
}

// validateID is as lenient as Temporal, whose ids it checks.
func validateID(what, id string) error {
	if len(id) > MaxIDBytes {
		return &LimitError{What: what + " bytes", Size: len(id), Limit: MaxIDBytes}
	}
	if !utf8.ValidString(id) {
		return fmt.Errorf("%w: %s %q is not UTF-8", ErrInvalid, what, id)
	}
	return nil
}

package streambed

import (
	"fmt"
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
)

// A Name says whose stream this is. Name{ID: "orders"} is a standalone stream.
type Name struct {
	Owner     Owner  `json:"owner,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	// ID is the workflow id, or a standalone stream's own name.
	ID string `json:"id"`
	// Run is the id of the first run in the owner's chain. An owned stream with
	// no Run awaits its owner: see [Store.Create].
	Run string `json:"run,omitempty"`
}

// String describes the stream for people.
func (n Name) String() string {
	s := fmt.Sprintf("%q", n.ID)
	if n.Owner != OwnerNone {
		s = string(n.Owner) + " " + s
	}
	if n.Run != "" {
		s += fmt.Sprintf(" (first run %q)", n.Run)
	}
	if n.Namespace != "" {
		s += fmt.Sprintf(" in namespace %q", n.Namespace)
	}
	return s
}

// Validate returns an error matching [ErrInvalid], or a [*LimitError], if no stream can have this name.
func (n Name) Validate() error {
	switch {
	case n.Owner != OwnerNone && n.Owner != OwnerWorkflow:
		return fmt.Errorf("%w: unknown owner %.40q", ErrInvalid, n.Owner)
	case n.Owner == OwnerNone && n.Run != "":
		return fmt.Errorf("%w: a standalone stream has no run", ErrInvalid)
	case n.ID == "":
		return fmt.Errorf("%w: the stream's ID is empty", ErrInvalid)
	}
	for _, part := range [...]string{n.Namespace, n.ID, n.Run} {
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

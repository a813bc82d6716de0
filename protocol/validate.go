package protocol

import (
	"cmp"
	"fmt"
	"unicode/utf8"

	"github.com/streambed/streambed"
)

// maxExact is the highest integer that every reader of JSON holds exactly.
const maxExact = 1 << 53

// Validate returns an error matching [streambed.ErrInvalid], or a [*streambed.LimitError], if task cannot be staged with the effects.
func (e *Effects) Validate(task *streambed.Task) error {
	if task.ID == "" || task.Run == "" || task.Started < 0 {
		return fmt.Errorf("%w: a task needs an id, a run and a started event", streambed.ErrInvalid)
	}
	if err := cmp.Or(validateID("task id", task.ID), validateID("run id", task.Run), validateID("workflow id", task.Workflow)); err != nil {
		return err
	}
	if task.Workflow != "" && e.needOwner() {
		return fmt.Errorf("%w: a sub-agent's task can only add records and verdicts to the stream that it shares", streambed.ErrInvalid)
	}
	if r := e.Import; r.From < 0 || r.To < r.From || r.To > maxExact {
		return fmt.Errorf("%w: cannot import offsets %d to %d", streambed.ErrInvalid, r.From, r.To)
	}
	if e.Policy != nil {
		if err := e.Policy.Validate(); err != nil {
			return err
		}
	}
	for _, carried := range e.Carry {
		if err := cmp.Or(streambed.After(carried.At).Validate(), streambed.ValidateName("topic", carried.Topic)); err != nil {
			return err
		}
	}
	if err := cmp.Or(e.Watch.validate(len(e.Entries)), e.OtherWatch.validate(), e.Listening.validate(), ValidateVerdicts(e.Verdicts)); err != nil {
		return err
	}
	var budget streambed.Budget
	for i := range e.Entries {
		if err := budget.Add(&e.Entries[i]); err != nil {
			return err
		}
	}
	return nil
}

// needOwner reports whether there is any effect that only the stream's own workflow can have.
func (e *Effects) needOwner() bool {
	changesLog := e.Import != Range{} || e.Truncate != 0 || e.Policy != nil || e.Close != ""
	changesRun := len(e.Carry) > 0 || e.Watch != nil || e.OtherWatch != nil || e.Listening != nil || e.EndsRun
	return changesLog || changesRun
}

// Validate returns an error matching [streambed.ErrInvalid], or a [*streambed.LimitError], if run
// cannot begin with the replacement, which may be nil.
func (r *Replacement) Validate(run string) error {
	if err := validateRun(run); err != nil || r == nil {
		return err
	}
	if r.Run == "" || r.Run == run {
		return fmt.Errorf("%w: run %q can only replace another run, not %q", streambed.ErrInvalid, run, r.Run)
	}
	return cmp.Or(validateID("run id", r.Run), validateID("task id", r.Kept.ID))
}

// Validate returns an error matching [streambed.ErrInvalid], or a [*streambed.LimitError], if no stream could be rolled back so.
func (r *Rollback) Validate() error {
	if r.To.Started < 0 || r.To.Started > maxExact {
		return fmt.Errorf("%w: no task starts at event %d", streambed.ErrInvalid, r.To.Started)
	}
	return cmp.Or(validateRun(r.To.Run), validateID("task id", r.To.Task), ValidateVerdicts(r.Verdicts))
}

// Validate returns an error matching [streambed.ErrInvalid], or a [*streambed.LimitError], if no stream could answer the request.
func (r *LookRequest) Validate() error {
	if least := min(r.Seen.Offset, r.Seen.Notices); least < 0 {
		return fmt.Errorf("%w: a run cannot be at the negative offset or count %d", streambed.ErrInvalid, least)
	}
	return cmp.Or(validateRun(r.Run), validateReaders(r.Readers))
}

func (w *Watch) validate(entries int) error {
	if w == nil {
		return nil
	}
	if least := min(w.Floor, w.Seen.Offset, w.Seen.Notices); least < 0 {
		return fmt.Errorf("%w: a watch cannot have the negative offset or count %d", streambed.ErrInvalid, least)
	}
	for _, reader := range w.Readers {
		if reader.Published < 0 || reader.Published > entries {
			return fmt.Errorf("%w: reader %d opens after entry %d of %d", streambed.ErrInvalid, reader.ID, reader.Published, entries)
		}
	}
	return validateReaders(w.Readers)
}

func validateReaders(readers []RunReader) error {
	for _, reader := range readers {
		if err := reader.Start.Validate(); err != nil {
			return err
		}
		for _, topic := range reader.Topics {
			if err := streambed.ValidateName("topic", topic); err != nil {
				return err
			}
		}
	}
	return nil
}

func validateRun(run string) error {
	if run == "" {
		return fmt.Errorf("%w: the run id is empty", streambed.ErrInvalid)
	}
	return validateID("run id", run)
}

// validateID is as lenient as Temporal, whose ids it checks.
func validateID(what, id string) error {
	switch {
	case len(id) > streambed.MaxIDBytes:
		return &streambed.LimitError{What: what + " bytes", Size: len(id), Limit: streambed.MaxIDBytes}
	case !utf8.ValidString(id):
		return fmt.Errorf("%w: %s %q is not UTF-8", streambed.ErrInvalid, what, id)
	}
	return nil
}

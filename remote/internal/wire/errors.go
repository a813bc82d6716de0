package wire

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// sentinels are the errors that travel by name. The code is for tools that know only gRPC.
var sentinels = []struct {
	name string
	err  error
	code codes.Code
}{
	{"ErrInvalid", streambed.ErrInvalid, codes.InvalidArgument},
	{"ErrNotFound", streambed.ErrNotFound, codes.NotFound},
	{"ErrErased", streambed.ErrErased, codes.NotFound},
	{"ErrStreamClosed", streambed.ErrStreamClosed, codes.FailedPrecondition},
	{"ErrPolicyDiffers", streambed.ErrPolicyDiffers, codes.AlreadyExists},
	{"ErrExists", streambed.ErrExists, codes.AlreadyExists},
	{"ErrForeignCursor", streambed.ErrForeignCursor, codes.InvalidArgument},
	{"ErrProducerForgotten", streambed.ErrProducerForgotten, codes.FailedPrecondition},
	{"ErrRolledBack", streambed.ErrRolledBack, codes.FailedPrecondition},
	{"ErrNoStage", protocol.ErrNoStage, codes.FailedPrecondition},
	{"ErrEarlierStage", protocol.ErrEarlierStage, codes.FailedPrecondition},
	{"ErrMoved", protocol.ErrMoved, codes.Aborted},
	{"ErrNotWatching", protocol.ErrNotWatching, codes.FailedPrecondition},
	{"ErrUnsupported", errors.ErrUnsupported, codes.Unimplemented},
	{"Canceled", context.Canceled, codes.Canceled},
	{"DeadlineExceeded", context.DeadlineExceeded, codes.DeadlineExceeded},
}

// typed holds the errors that travel with their fields.
type typed struct {
	Truncated    *streambed.TruncatedError
	BeyondEnd    *streambed.BeyondEndError
	Limit        *streambed.LimitError
	Conflict     *streambed.ConflictError
	StaleAttempt *streambed.StaleAttemptError
	Aborted      *streambed.AbortedError
	Stranded     *protocol.StrandedError
	Sequence     *streambed.SequenceError
	Version      *streambed.VersionError
	Corrupt      *streambed.CorruptError
	NoSpace      *streambed.NoSpaceError
}

// EncodeError returns the message for a store's error.
func EncodeError(err error) *Error {
	var found typed
	for _, field := range reflect.ValueOf(&found).Elem().Fields() {
		errors.As(err, field.Addr().Interface())
	}
	message := Encode[*Error](found)
	// The text goes in a header, and may quote a request of any size.
	message.Message = fmt.Sprintf("%.4096s", err)
	for _, s := range sentinels {
		if errors.Is(err, s.err) {
			message.Is = append(message.Is, s.name)
		}
	}
	return message
}

// Status returns a gRPC error that carries the message.
func (m *Error) Status() error {
	plain := status.New(m.code(), strings.ToValidUTF8(m.Message, "\uFFFD"))
	detailed, err := plain.WithDetails(m)
	if err != nil {
		return plain.Err()
	}
	return detailed.Err()
}

func (m *Error) code() codes.Code {
	for _, s := range sentinels {
		if len(m.Is) > 0 && m.Is[0] == s.name {
			return s.code
		}
	}
	switch {
	case m.Truncated != nil || m.BeyondEnd != nil:
		return codes.OutOfRange
	case m.Limit != nil || m.NoSpace != nil:
		return codes.ResourceExhausted
	case m.Corrupt != nil:
		return codes.DataLoss
	}
	return codes.Unknown
}

// Err returns an error with the text of the store's, that matches what that one did.
func (m *Error) Err() error {
	found, err := DecodeAnswer[typed](m)
	if err != nil {
		return fmt.Errorf("%s: %v", m.Message, err) //nolint:errorlint // It must not pass for a refusal of the request.
	}
	relayed := &relayedError{text: m.Message}
	for _, field := range reflect.ValueOf(found).Fields() {
		if !field.IsNil() {
			relayed.causes = append(relayed.causes, field.Interface().(error))
		}
	}
	for _, s := range sentinels {
		for _, name := range m.Is {
			if name == s.name {
				relayed.causes = append(relayed.causes, s.err)
			}
		}
	}
	if len(relayed.causes) == 1 && relayed.causes[0].Error() == m.Message {
		return relayed.causes[0]
	}
	return relayed
}

type relayedError struct {
	text   string
	causes []error
}

func (e *relayedError) Error() string   { return e.text }
func (e *relayedError) Unwrap() []error { return e.causes }

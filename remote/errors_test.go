package remote_test

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

var sentinels = map[string]error{
	"ErrInvalid": streambed.ErrInvalid, "ErrNotFound": streambed.ErrNotFound, "ErrStreamClosed": streambed.ErrStreamClosed,
	"ErrPolicyDiffers": streambed.ErrPolicyDiffers, "ErrExists": streambed.ErrExists, "ErrForeignCursor": streambed.ErrForeignCursor,
	"ErrRolledBack": streambed.ErrRolledBack, "ErrProducerForgotten": streambed.ErrProducerForgotten, "ErrErased": streambed.ErrErased,
	"ErrNoStage": protocol.ErrNoStage, "ErrEarlierStage": protocol.ErrEarlierStage, "ErrMoved": protocol.ErrMoved,
	"ErrNotWatching": protocol.ErrNotWatching, "Canceled": context.Canceled, "DeadlineExceeded": context.DeadlineExceeded,
}

func typedErrors() []error {
	f := new(filler)
	return []error{
		filled[*streambed.TruncatedError](f), filled[*streambed.BeyondEndError](f), filled[*streambed.LimitError](f),
		filled[*streambed.ConflictError](f), filled[*streambed.StaleAttemptError](f), filled[*streambed.SequenceError](f),
		filled[*streambed.VersionError](f), filled[*streambed.CorruptError](f), filled[*streambed.NoSpaceError](f),
		filled[*streambed.AbortedError](f), filled[*protocol.StrandedError](f),
	}
}

// A refusing store gives one error, by each of the ways that errors travel.
type refusing struct {
	echo
	err error
}

func (r *refusing) Touch(ctx, id) error { return r.err }
func (r *refusing) Append(ctx, streambed.AppendRequest) (streambed.Cursor, error) {
	return streambed.Cursor{}, r.err
}
func (r *refusing) Read(ctx, streambed.ReadRequest) (streambed.Page, error) {
	return streambed.Page{}, r.err
}

func relayed(t *testing.T, err error) []error {
	client, ctx := dial(t, serve(t, &refusing{err: err})), testContext(t)
	_, appendErr := client.Append(ctx, request(id{}, 1, 0, "a"))
	errs := []error{client.Touch(ctx, id{}), appendErr}
	for _, err := range client.Follow(ctx, streambed.ReadRequest{Topics: []string{"t"}}) {
		errs = append(errs, err)
	}
	require.Len(t, errs, 3)
	return errs
}

func TestErrorsSurviveTheWire(t *testing.T) {
	t.Parallel()
	for _, want := range sentinels {
		for _, got := range relayed(t, fmt.Errorf("about \xff: %w", want)) {
			require.EqualError(t, got, "about \xff: "+want.Error())
			for _, other := range sentinels {
				require.Equal(t, errors.Is(want, other), errors.Is(got, other), "%v is %v", got, other)
			}
		}
	}
	for _, want := range typedErrors() {
		for _, got := range relayed(t, errors.Join(streambed.ErrInvalid, want)) {
			found := reflect.New(reflect.TypeOf(want))
			require.ErrorAs(t, got, found.Interface())
			require.Equal(t, want, found.Elem().Interface())
			require.ErrorIs(t, got, streambed.ErrInvalid)
		}
	}
	for _, got := range relayed(t, errors.New(strings.Repeat("long ", 1<<20))) {
		require.ErrorContains(t, got, "long long")
	}
}

func TestEveryErrorOfTheStoreIsListedHere(t *testing.T) {
	t.Parallel()
	doc, err := exec.CommandContext(t.Context(), "go", "doc", "-all", "..").Output()
	require.NoError(t, err)
	more, err := exec.CommandContext(t.Context(), "go", "doc", "-all", "../protocol").Output()
	require.NoError(t, err)
	doc = append(doc, more...)
	// A client waits these two out.
	listed := []string{"ErrStoreClosed", "ErrStoreFailed"}
	for name := range sentinels {
		listed = append(listed, name)
	}
	for _, err := range typedErrors() {
		listed = append(listed, reflect.TypeOf(err).Elem().Name())
	}
	found := regexp.MustCompile(`(Err\w+) += errors\.New|func \(e \*(\w+)\) Error\(`).FindAllStringSubmatch(string(doc), -1)
	require.Greater(t, len(found), 20)
	for _, match := range found {
		require.Contains(t, listed, match[1]+match[2], "carry it in internal/wire/errors.go")
	}
}

package temporal

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

func TestLooksSurviveAStamp(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	number := func() int64 { return random.Int64() >> random.IntN(64) }
	cursor := func(stream byte) streambed.Cursor {
		epoch := streambed.Epoch(random.Uint64() >> (62 * random.IntN(2)))
		return streambed.Cursor{Stream: streambed.StreamID{1, stream}, Offset: number(), Notices: number(), Epoch: epoch}
	}
	for range 1000 {
		var looks []Look
		selects := random.IntN(2) == 0
		for range random.IntN(3) {
			look := Look{Opened: random.IntN(1000), View: protocol.View{At: cursor(0), Digest: random.Uint64()}}
			look.Base = min(number(), look.At.Offset)
			look.Lost = protocol.Range{From: number(), To: min(number(), look.Base)}
			for reader := range random.IntN(3) {
				place := protocol.Place{Reader: reader, From: cursor(byte(random.IntN(2))), RolledBack: random.IntN(2) == 0, Base: number(), End: number()}
				look.Places = append(look.Places, place)
			}
			looks = append(looks, look)
		}
		identity := Stamp{Store: "store", Task: "task"}.WithReads(looks, selects).Onto(strings.Repeat("é", random.IntN(501)))
		require.LessOrEqual(t, len(identity), maxIdentityBytes)
		require.True(t, utf8.ValidString(identity))
		stamp := StampOf(identity)
		got, err := stamp.Looks()
		require.NoError(t, err)
		require.Equal(t, looks, got)
		require.Equal(t, selects, stamp.Selects())
		require.Equal(t, Stamp{Store: "store", Task: "task", Version: 2}.WithReads(looks, selects), stamp)
	}
}

func TestStampText(t *testing.T) {
	require.Equal(t, "worker sb1:v2.store", Stamp{Store: "store"}.Onto("worker"))
	for identity, want := range map[string]Stamp{
		"worker":                        {},
		"worker sb1:store":              {Store: "store", Version: 1},
		"worker sb1:store:task":         {Store: "store", Task: "task", Version: 1},
		"a sb1:other worker sb1:v2.own": {Store: "own", Version: 2},
		"worker sb1:v2.store::xnew":     {Store: "store", Version: 2, fields: "xnew"},
	} {
		require.Equal(t, want, StampOf(identity))
		looks, err := want.Looks()
		require.NoError(t, err)
		require.Empty(t, looks)
	}
	_, err := StampOf("worker sb1:v3.store:task").Looks()
	require.ErrorContains(t, err, "upgrade streambed")
	_, err = StampOf("worker sb1:v2.store:task:rAAAA").Looks()
	require.ErrorIs(t, err, streambed.ErrInvalid)
}

// A worker reads these to settle a stage, and to tell that it has the right store.
func TestRecordedStampsAreRead(t *testing.T) {
	paths, err := filepath.Glob("../../testdata/histories*/*.history.json")
	require.NoError(t, err)
	staged := map[int]int{}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		history, err := client.HistoryFromJSON(bytes.NewReader(data), client.HistoryJSONOptions{})
		require.NoError(t, err)
		var chain Chain
		require.True(t, slices.ContainsFunc(history.GetEvents(), chain.Learn), path)
		for _, event := range history.GetEvents() {
			require.NoError(t, CheckReadable(event), path)
			identity := event.GetWorkflowTaskCompletedEventAttributes().GetIdentity()
			if _, rest, ok := strings.Cut(identity, string(chain.Store)+":"); ok && rest != ":"+selectsField {
				stamp := StampOf(identity)
				require.Equal(t, chain.Store, stamp.Store, path)
				require.Equal(t, rest[:12], stamp.Task, path)
				staged[stamp.Version]++
			}
		}
	}
	require.Positive(t, staged[1])
	require.Positive(t, staged[2])
}

func TestWakeError(t *testing.T) {
	exhausted := func(cause enumspb.ResourceExhaustedCause) error { return serviceerror.NewResourceExhausted(cause, "") }
	for _, err := range []error{nil, serviceerror.NewWorkflowNotReady(""), serviceerror.NewDeadlineExceeded(""), exhausted(enumspb.RESOURCE_EXHAUSTED_CAUSE_BUSY_WORKFLOW)} {
		require.NoError(t, wakeError(err))
	}
	for _, err := range []error{serviceerror.NewFailedPrecondition(""), serviceerror.NewPermissionDenied("", ""), exhausted(enumspb.RESOURCE_EXHAUSTED_CAUSE_CONCURRENT_LIMIT)} {
		require.ErrorIs(t, wakeError(err), ErrTakesNoUpdate)
	}
	for _, err := range []error{serviceerror.NewNotFound(""), exhausted(enumspb.RESOURCE_EXHAUSTED_CAUSE_APS_LIMIT)} {
		require.Equal(t, err, wakeError(err), "a signal would do no better")
	}
}

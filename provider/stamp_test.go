package provider

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
)

// A replay reads no stamp, but a worker does, to settle a stage and to tell that it has the right store.
func TestRecordedStampsAreRead(t *testing.T) {
	paths, err := filepath.Glob("testdata/histories/*.history.json")
	require.NoError(t, err)
	staged := 0
	for _, path := range paths {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		history, err := client.HistoryFromJSON(bytes.NewReader(data), client.HistoryJSONOptions{})
		require.NoError(t, err)
		var c chain
		for _, event := range history.GetEvents() {
			if c.learn(event) {
				break
			}
		}
		require.NotEmpty(t, c.Home, path)
		for _, event := range history.GetEvents() {
			identity := event.GetWorkflowTaskCompletedEventAttributes().GetIdentity()
			if _, task, ok := strings.Cut(identity, string(c.Home)+":"); ok {
				require.Equal(t, stamp{home: c.Home, task: task}, stampOf(identity), path)
				staged++
			} else if signal := event.GetWorkflowExecutionSignaledEventAttributes(); signal.GetSignalName() == wakeSignal {
				require.Equal(t, stamp{home: c.Home}, stampOf(signal.GetIdentity()), path)
				wake, err := parseWake(signal.GetInput())
				require.NoError(t, err)
				require.True(t, wake == nil || wake.Store == c.Home, path)
			}
		}
	}
	require.NotZero(t, staged)
}

func TestAStampMayGainFields(t *testing.T) {
	require.Equal(t, stamp{home: "store", task: "task"}, stampOf("worker sb1:store:task:more"))
	require.Equal(t, stamp{home: "store"}, stampOf("worker sb1:store::more"))
}

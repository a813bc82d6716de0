package chat_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/web/aisdk"
	"github.com/streambed/streambed/web/chat"
)

// startWorkflow gives the rig the stream of a new workflow with its id.
func (g *rig) startWorkflow(run string) {
	g.Name = streambed.Name{Owner: streambed.OwnerWorkflow, Namespace: "n", ID: "c", Run: run}
	info, err := g.Store.Create(g.t.Context(), g.Name, streambed.CreateOptions{})
	require.NoError(g.t, err)
	g.stream = info.ID
}

func TestAConversationFollowsReuseOnlyIfAskedTo(t *testing.T) {
	g := newRig(t)
	g.startWorkflow("first")
	g.begin(said("1", "?"), "Earlier", chat.Part{ToolCall: &chat.ToolCall{ID: "a", Name: "look"}, ApprovalRequest: &chat.ApprovalRequest{CallID: "a"}})
	g.finish()
	g.startWorkflow("second")
	g.begin(chat.Turn{ID: "2", Approvals: []chat.Approval{{CallID: "a"}}}, "Later")
	require.NotContains(t, g.history(), "Earlier")

	g.FollowReuse = true
	require.Regexp(t, `"Earlier".*"output-denied".*"Later"`, g.history())
	require.Equal(t, 1, strings.Count(g.history(), `"assistant"`))
	require.Regexp(t, `(?s)"messageId":"1".*"Earlier".*"Later".*"finish"`, g.get(aisdk.Resume, g.finish).Body.String())

	// Nothing answers to the id alone, as when Temporal has deleted the Histories.
	g.Name.Run = ""
	require.Regexp(t, `"Earlier".*"Later"`, g.history())
	require.Equal(t, http.StatusNoContent, g.get(aisdk.Resume).Code)
	g.Name.ID = "another"
	require.Equal(t, "[]", g.history())
}

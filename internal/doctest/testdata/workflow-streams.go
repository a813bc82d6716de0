package prelude

var (
	server           *workflowstreams.Server
	in               struct{ StreamState *workflowstreams.State }
	chatOnTheLibrary func(workflow.Context, struct{ StreamState *workflowstreams.State }) error
)

package main

import (
	"context"
	"embed"
	"io/fs"
	"log"
	"net/http"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/web/aisdk"
	"github.com/streambed/streambed/web/chat"
)

//go:embed page
var embedded embed.FS

// workflowID is where a real application would check that the chat is the user's, or put the user's id in.
func workflowID(chatID string) string { return "chat/" + chatID }

// routes keeps no state, so any number of replicas could serve them.
func routes(c client.Client, streams *provider.Provider) *http.ServeMux {
	mux := http.NewServeMux()
	page, _ := fs.Sub(embedded, "page") // It fails only on a malformed name.
	mux.Handle("GET /", http.FileServerFS(page))

	mux.HandleFunc("POST /api/chat", func(w http.ResponseWriter, r *http.Request) {
		req, err := aisdk.ReadRequest(w, r)
		if err != nil {
			return // It has answered.
		}
		id := workflowID(req.Turn.ChatID)
		if err := startTurn(r.Context(), c, id, req.Turn); err != nil {
			log.Printf("starting a turn of %q: %v", id, err)
			http.Error(w, "The message was not taken. Reload the page, and try again.", http.StatusServiceUnavailable)
			return
		}
		aisdk.Serve(w, r, streams.Chat(id), req)
	})
	mux.HandleFunc("GET /api/chat/{id}/stream", func(w http.ResponseWriter, r *http.Request) {
		aisdk.Resume(w, r, streams.Chat(workflowID(r.PathValue("id"))))
	})
	mux.HandleFunc("GET /api/chat/{id}", func(w http.ResponseWriter, r *http.Request) {
		aisdk.History(w, r, streams.Chat(workflowID(r.PathValue("id"))))
	})
	mux.HandleFunc("POST /api/chat/{id}/stop", func(w http.ResponseWriter, r *http.Request) {
		if err := c.SignalWorkflow(r.Context(), workflowID(r.PathValue("id")), "", stopSignal, nil); err != nil {
			http.Error(w, "The reply was not stopped.", http.StatusServiceUnavailable)
		}
	})
	return mux
}

// startTurn gives a turn to the chat's workflow, which it starts if need be. It does not wait for the reply.
func startTurn(ctx context.Context, c client.Client, id string, turn chat.Turn) error {
	start := client.StartWorkflowOptions{ID: id, TaskQueue: taskQueue, WorkflowIDConflictPolicy: enumspb.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING}
	update, err := c.UpdateWithStartWorkflow(ctx, client.UpdateWithStartWorkflowOptions{
		StartWorkflowOperation: c.NewWithStartWorkflowOperation(start, Conversation, State{}),
		UpdateOptions: client.UpdateWorkflowOptions{
			UpdateID: turn.ID, UpdateName: turnUpdate, Args: []any{turn}, WaitForStage: client.WorkflowUpdateStageCompleted,
		},
	})
	if err != nil {
		return err
	}
	return update.Get(ctx, nil)
}

package temporal

import (
	"context"
	"fmt"
	"iter"
	"time"

	"go.temporal.io/api/workflowservice/v1"
)

// ListClosed visits the id of each workflow of which a run has closed since a time, as far as the server's list knows.
func (s Server) ListClosed(ctx context.Context, since time.Time, visit func(workflowID string)) error {
	for id, err := range s.list(ctx, closedSince(since)) {
		if err != nil {
			return err
		}
		visit(id)
	}
	return nil
}

// ListActive yields, once each, the id of every workflow that is running or has closed since a time.
func (s Server) ListActive(ctx context.Context, since time.Time) iter.Seq2[string, error] {
	query := ""
	if !since.IsZero() {
		query = "ExecutionStatus = 'Running' OR (" + closedSince(since) + ")"
	}
	return func(yield func(string, error) bool) {
		listed := map[string]bool{}
		for id, err := range s.list(ctx, query) {
			if !listed[id] && !yield(id, err) {
				return
			}
			listed[id] = true
		}
	}
}

func closedSince(since time.Time) string {
	// On SQL visibility, server 1.31 also matches running workflows with CloseTime alone.
	return fmt.Sprintf("CloseTime > '%s' AND ExecutionStatus != 'Running'", since.UTC().Format(time.RFC3339))
}

// list yields the workflow id of each run that matches a query.
func (s Server) list(ctx context.Context, query string) iter.Seq2[string, error] {
	return paged(func(token []byte) (ids []string, next []byte, _ error) {
		resp, err := call(ctx, s, callTimeout, s.service.ListWorkflowExecutions,
			&workflowservice.ListWorkflowExecutionsRequest{Namespace: s.Namespace, Query: query, NextPageToken: token})
		for _, run := range resp.GetExecutions() {
			ids = append(ids, run.GetExecution().GetWorkflowId())
		}
		return ids, resp.GetNextPageToken(), err
	})
}

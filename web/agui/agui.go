// Package agui serves replies in the AG-UI protocol, version 1.0, to clients such as the HttpAgent
// of @ag-ui/client. A thread is a conversation, and a run is a turn. docs/chat.md is the guide.
//
//	POST /agent              [ReadRequest], start the turn, and [Serve]
//	GET  /agent/{id}/stream  [Resume], which takes a POST too
//
// None of them checks who is asking. Do that first.
package agui

import (
	"cmp"
	"net/http"

	"github.com/google/uuid"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/web/chat"
	"github.com/streambed/streambed/web/internal/reply"
)

// Serve streams the reply to a request's turn as one run, and returns when that ends or the client
// leaves. A client that leaves does not stop the reply, since it may be reloading.
func Serve(w http.ResponseWriter, r *http.Request, c chat.Conversation, req *Request) {
	log, fold, err := reply.OpenReply(r.Context(), c, req.Turn.ID)
	if err != nil {
		reply.Refuse(w, r, c, err)
		return
	}
	out := reply.NewResponse(w)
	e := startRun(out.Send, req.Turn.ChatID, cmp.Or(req.runID, req.Turn.ID))
	if req.input != nil {
		e.addPast(req.input)
	}
	log.Follow(r.Context(), fold, e, out)
}

// Resume answers with a run that starts with a snapshot of the whole conversation, and goes on with the
// reply that is under way. If there is none, the run finishes at once, with any approvals that are still awaited.
func Resume(w http.ResponseWriter, r *http.Request, c chat.Conversation) {
	// Until the body of a POST has been read, the server does not notice a client that leaves.
	reply.DiscardBody(w, r)
	log, folds, err := reply.OpenHistory(r.Context(), c)
	if err != nil {
		reply.Refuse(w, r, c, err)
		return
	}
	out := reply.NewResponse(w)
	if len(folds) == 0 {
		startRun(out.Send, c.Name.ID, uuid.NewString()).End(reply.Ending{Outcome: streambed.Completed})
		return
	}
	last := folds[len(folds)-1]
	e := startRun(out.Send, cmp.Or(last.Turn().ChatID, c.Name.ID), last.TurnID())
	for _, fold := range folds[:len(folds)-1] {
		e.addPast(inputOf(fold.Turn()))
		e.addEnded(fold)
	}
	e.addPast(inputOf(last.Turn()))
	if last.Ended() && last.Ending().Outcome != streambed.Completed {
		// The failure is old news, and is not this request's.
		e.addEnded(last)
		e.Restart(nil)
		e.End(reply.Ending{Outcome: streambed.Completed})
		return
	}
	standing, _ := last.Changes()
	e.Restart(standing)
	log.Follow(r.Context(), last, e, out)
}

// Package aisdk serves replies to the AI SDK's useChat, in its UI message stream protocol.
// It needs version 7 of the package ai, with the default transport. docs/chat.md is the guide.
//
//	POST /api/chat              [ReadRequest], start the turn, and [Serve]
//	GET  /api/chat/{id}/stream  [Resume]
//	GET  /api/chat/{id}         [History], which the page fetches itself
//
// None of them checks who is asking. Do that first.
package aisdk

import (
	"cmp"
	"net/http"

	"github.com/streambed/streambed/web/chat"
	"github.com/streambed/streambed/web/internal/reply"
)

// Serve streams the reply to a request's turn, and returns when that ends or the client leaves.
// A client that leaves does not stop the reply, since it may be reloading.
func Serve(w http.ResponseWriter, r *http.Request, c chat.Conversation, req *Request) {
	log, fold, err := reply.OpenReply(r.Context(), c, req.Turn.ID)
	if err != nil {
		reply.Refuse(w, r, c, err)
		return
	}
	stream(w, r, log, cmp.Or(req.continued, req.Turn.ID), req.calls, []*reply.Fold{fold})
}

// Resume streams the reply that is under way, from the start of its message. If there is none it answers 204, as useChat expects.
func Resume(w http.ResponseWriter, r *http.Request, c chat.Conversation) {
	log, folds, err := reply.OpenUnderWay(r.Context(), c)
	switch {
	case err != nil:
		reply.Refuse(w, r, c, err)
	case len(folds) == 0:
		w.Header().Set("Cache-Control", "no-store")
		w.WriteHeader(http.StatusNoContent)
	default:
		stream(w, r, log, folds[0].TurnID(), nil, folds)
	}
}

// stream sends one message, which has a step for each reply, and follows the last of those.
func stream(w http.ResponseWriter, r *http.Request, log *reply.Log, messageID string, known calls, folds []*reply.Fold) {
	w.Header().Set("X-Vercel-AI-UI-Message-Stream", "v1")
	out := reply.NewResponse(w)
	out.Send(reply.Event{"type": "start", "messageId": messageID})
	e := newEncoder(out.Send, known)
	last := len(folds) - 1
	for _, fold := range folds[:last] {
		e.addEnded(fold)
	}
	e.startStep()
	log.Follow(r.Context(), folds[last], e, out)
	out.SendData([]byte("[DONE]"))
}

// History answers with the conversation so far, as a JSON array for useChat's messages. It is empty if the
// workflow has not started. A reply that is under way is there as far as it has come, and resuming replaces it.
func History(w http.ResponseWriter, r *http.Request, c chat.Conversation) {
	_, folds, err := reply.OpenHistory(r.Context(), c)
	if err != nil {
		reply.Refuse(w, r, c, err)
		return
	}
	reply.WriteJSON(w, messagesOf(folds))
}

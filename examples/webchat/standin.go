package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/google/uuid"
)

const wordPause = 60 * time.Millisecond

const story = `A river keeps no notes, yet its bed remembers every flood. Each spring lays down a little gravel, each summer a film of silt, and nothing that has settled ever changes places with what came before.

People who read riverbeds start from a layer they know and work upward. If night falls, they push a peg into the bank and go home. In the morning they find the peg and carry on from there.

Now and then a storm tears through and the river begins its story again. So the water may be as careless as it likes. The bed has it all, in order, once.`

type object = map[string]any

// standIn answers as OpenAI's streaming chat completions do, from a script.
func standIn(w http.ResponseWriter, r *http.Request) {
	var req struct {
		Messages []struct{ Role, Content string }
	}
	if err := json.NewDecoder(r.Body).Decode(&req); err != nil || len(req.Messages) == 0 {
		http.Error(w, "The request has no messages.", http.StatusBadRequest)
		return
	}
	last := req.Messages[len(req.Messages)-1]
	text, call := script(last.Role, last.Content)

	w.Header().Set("Content-Type", "text/event-stream")
	id := uuid.NewString()
	send := func(choice object) {
		data, _ := json.Marshal(object{"id": id, "object": "chat.completion.chunk", "choices": []object{choice}}) // Strings cannot fail.
		_, _ = fmt.Fprintf(w, "data: %s\n\n", data)
		_ = http.NewResponseController(w).Flush()
	}
	for word := range strings.SplitAfterSeq(text, " ") {
		if time.Sleep(wordPause); r.Context().Err() != nil {
			return
		}
		send(object{"delta": object{"role": "assistant", "content": word}})
	}
	if call != nil {
		send(object{"delta": object{"tool_calls": []object{{"index": 0, "id": "call-" + id, "type": "function", "function": call}}}, "finish_reason": "tool_calls"})
	} else {
		send(object{"delta": object{}, "finish_reason": "stop"})
	}
	_, _ = fmt.Fprint(w, "data: [DONE]\n\n")
}

// script returns what to say to a message, and the function to call, if any.
func script(role, content string) (text string, call object) {
	switch asked := strings.ToLower(content); {
	case role == "tool" && content == notAllowed:
		return "All right, I have not done that.", nil
	case role == "tool" && strings.HasPrefix(content, "Printed"):
		return "Done. This example prints its emails, so look in the terminal.", nil
	case role == "tool":
		return "In Tokyo it is " + content + ".", nil
	case strings.Contains(asked, "time"):
		return "I will look at a clock.", object{"name": "get_time", "arguments": `{"zone":"Asia/Tokyo"}`}
	case strings.Contains(asked, "email"):
		return "Here is a draft.", object{"name": "send_email", "arguments": `{"to":"ada@example.com","text":"Lunch by the river at noon?"}`}
	case strings.Contains(asked, "story"):
		return story, nil
	}
	return "You said: " + content + "\n\nI am only a stand-in for a model. Ask me for a story, the time in Tokyo or an email.", nil
}

package chat

const (
	// TurnsTopic lists a conversation's turns by their ids, in the order in which their replies began.
	TurnsTopic = "chat/turns"
	// ReplyPrefix and a turn's id make the topic of its reply.
	ReplyPrefix = "chat/reply/"
)

// A Turn is one request of a user's, which gets one reply. It is plain data, fit to be an update's argument.
type Turn struct {
	// ID is unique in the conversation.
	ID string `json:"id"`
	// ChatID is the client's name for the conversation: useChat's id, or AG-UI's threadId.
	// Like the rest it comes from the client, so check that the user may use it.
	ChatID string `json:"chatId,omitempty"`
	// Message is nil if the turn only answers the last reply, which its own reply then continues.
	Message *Message `json:"message,omitempty"`
	// Approvals answer the last reply's requests for them.
	Approvals []Approval `json:"approvals,omitempty"`
	// Results are those of the last reply's calls of the client's own tools.
	Results []ToolResult `json:"results,omitempty"`
}

// Topic returns the name of the topic that has the turn's reply.
func (t Turn) Topic() string { return ReplyPrefix + t.ID }

// A Message is what a user has said.
type Message struct {
	// ID is the client's. If an earlier turn had it, then the user has edited that
	// message or asked for another reply, and this turn replaces that one and all since.
	ID    string `json:"id"`
	Text  string `json:"text"`
	Files []File `json:"files,omitempty"`
}

// A File is attached to a [Message].
type File struct {
	// URL is often a data URL. Any other is the user's choice, so do not fetch it unchecked.
	URL       string `json:"url"`
	MediaType string `json:"mediaType,omitempty"`
	Name      string `json:"name,omitempty"`
}

// An Approval is a user's answer to an [ApprovalRequest].
type Approval struct {
	CallID   string `json:"callId"`
	Approved bool   `json:"approved"`
	Reason   string `json:"reason,omitempty"`
}

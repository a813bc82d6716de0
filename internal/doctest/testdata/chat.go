package prelude

import (
	"net/url"

	enumspb "go.temporal.io/api/enums/v1"
)

var (
	askModel  func(chat.Turn) []string
	reply     provider.Topic[chat.Part]
	call      chat.ToolCall
	turn      chat.Turn
	userOf    func(*http.Request) string
	SendEmail func(context.Context, chat.ToolCall) (string, error)
)

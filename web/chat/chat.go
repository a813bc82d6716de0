// Package chat has what the chat front ends' protocols share: what a user asks for in a [Turn],
// and the parts of the reply. docs/chat.md is the guide.
//
// A conversation is a workflow's stream, and each reply is a topic of it. The workflow
// writes one with provider.Reply. Packages aisdk and agui serve it to their clients.
package chat

import (
	"log/slog"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/web"
)

// A Conversation says where a chat's replies are. Get one from a provider's Chat method.
type Conversation struct {
	Store streambed.Store
	// Name is the stream's. A workflow's needs a Namespace only if the provider has clients in several.
	Name streambed.Name
	// FollowReuse makes the conversation begin with the replies of the earlier workflows that had the same id.
	FollowReuse bool
	// Provider finds a workflow's stream, and passes its values through the codec. Nil means the store alone.
	Provider web.Provider
	// Logger gets the causes of failures, which clients are not told. Nil means [slog.Default].
	Logger *slog.Logger
}

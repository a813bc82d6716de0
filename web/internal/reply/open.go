package reply

import (
	"context"
	"errors"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/web/chat"
)

// OpenReply returns a turn's reply as far as it has come. If there is no such conversation, the error matches [streambed.ErrNotFound].
func OpenReply(ctx context.Context, c chat.Conversation, turnID string) (*Log, *Fold, error) {
	l, err := open(ctx, c)
	if err != nil {
		return nil, nil, err
	}
	f, err := l.reply(ctx, turnID)
	return l, f, err
}

// OpenHistory returns all of a conversation's replies that stand. One that does not exist has none.
func OpenHistory(ctx context.Context, c chat.Conversation) (*Log, []*Fold, error) {
	return openReplies(ctx, c, (*Log).history)
}

// OpenUnderWay returns the replies that make up the message which is under way, if one is.
func OpenUnderWay(ctx context.Context, c chat.Conversation) (*Log, []*Fold, error) {
	return openReplies(ctx, c, (*Log).underWay)
}

func openReplies(ctx context.Context, c chat.Conversation, read func(*Log, context.Context) ([]*Fold, error)) (_ *Log, replies []*Fold, _ error) {
	l, err := open(ctx, c)
	if errors.Is(err, streambed.ErrNotFound) && c.FollowReuse {
		l, err = openNewestKept(ctx, c)
	}
	if err == nil {
		replies, err = read(l, ctx)
	}
	return l, replies, flow.Ignore(err, streambed.ErrNotFound)
}

// open finds a conversation's stream.
func open(ctx context.Context, c chat.Conversation) (_ *Log, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var info streambed.Info
	switch {
	case c.Provider != nil:
		info, err = c.Provider.Find(ctx, c.Name)
	case c.Store != nil:
		info, err = c.Store.Lookup(ctx, c.Name)
	default:
		err = errors.New("the zero chat.Conversation names nothing; get one from a provider's Chat method")
	}
	if err != nil {
		return nil, err
	}
	return newLog(c, &info)
}

func newLog(c chat.Conversation, info *streambed.Info) (_ *Log, err error) {
	l := &Log{Conversation: c, info: *info}
	if c.Provider != nil {
		l.decode, err = c.Provider.Decoder(info.Name)
	}
	return l, err
}

package reply

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/catalog"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/web/chat"
)

// earlierReplies returns those of the workflows that had the id before the log's, if the conversation follows reuse. All have ended.
func (l *Log) earlierReplies(ctx context.Context) (all []*Fold, _ error) {
	if !l.FollowReuse {
		return nil, nil
	}
	streams, err := streamsOf(ctx, l.Store, l.info.Name)
	if err != nil {
		return nil, err
	}
	own := slices.IndexFunc(streams, func(info streambed.Info) bool { return info.ID == l.info.ID })
	for i := range own {
		var replies []*Fold
		earlier, err := openListed(ctx, l.Conversation, &streams[i])
		if err == nil {
			replies, err = earlier.replies(ctx)
		}
		if errors.Is(err, streambed.ErrNotFound) {
			// It has been deleted since it was listed.
			continue
		} else if err != nil {
			return nil, err
		}
		all = append(all, replies...)
	}
	for _, f := range all {
		f.closed = cmp.Or(f.closed, streambed.Ended)
	}
	return all, nil
}

// openNewestKept is [open] for an id that Temporal has forgotten, since the store may keep its streams for longer.
func openNewestKept(ctx context.Context, c chat.Conversation) (_ *Log, err error) {
	name := c.Name
	if name.Namespace == "" && c.Provider != nil {
		if name.Namespace, err = c.Provider.Namespace(); err != nil {
			return nil, err
		}
	}
	streams, err := streamsOf(ctx, c.Store, name)
	if err != nil || len(streams) == 0 {
		return nil, cmp.Or(err, streambed.ErrNotFound)
	}
	return openListed(ctx, c, &streams[len(streams)-1])
}

// openListed asks Temporal only about a stream that is still open, which may lack its workflow's last task or its close.
func openListed(ctx context.Context, c chat.Conversation, info *streambed.Info) (*Log, error) {
	if info.Closed != "" {
		return newLog(c, info)
	}
	c.Name = info.Name
	return open(ctx, c)
}

// streamsOf returns those that a name's id has had, oldest first.
func streamsOf(ctx context.Context, store streambed.Store, name streambed.Name) ([]streambed.Info, error) {
	whole, err := protocol.Of(store)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return catalog.NewSuccession(whole, name).List(ctx)
}

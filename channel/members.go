package channel

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/protocol"
)

// A member is one subscription, as its channel keeps it. The run's own statement is the
// truth and is what gets it told; this only counts it, and keeps the channel from expiring.
type member struct {
	// Stream is the workflow's.
	Stream   streambed.StreamID `json:"stream"`
	Workflow string             `json:"workflow"`
	Run      string             `json:"run"`
	Number   int                `json:"number"`
}

// id is never used again, so a process that is late in removing it removes no other.
func (m *member) id() string { return fmt.Sprint(m.Run, "/", m.Number) }

// add adds a listener unless it is there, making room if those that fill the channel have gone.
func (h *Hub) add(ctx context.Context, log *streambed.Info, listener protocol.Listener) error {
	req := protocol.ListenerRequest{Stream: log.ID, Listener: listener}
	_, err := h.store.SetListener(ctx, req)
	if errors.As(err, new(*streambed.LimitError)) {
		if err = h.Audit(ctx, log); err == nil {
			_, err = h.store.SetListener(ctx, req)
		}
	}
	return err
}

func (h *Hub) remove(ctx context.Context, log streambed.StreamID, listener string) error {
	_, err := h.store.SetListener(ctx, protocol.ListenerRequest{Stream: log, Listener: protocol.Listener{ID: listener}, Remove: true})
	return flow.Ignore(err, streambed.ErrNotFound)
}

// Audit removes from a channel the subscriptions that have ended. That is left
// to do only if no process was telling the run at the time.
func (h *Hub) Audit(ctx context.Context, log *streambed.Info) error {
	_, gone, err := h.listeners(ctx, log, false)
	for _, id := range gone {
		if err == nil {
			err = h.remove(ctx, log.ID, id)
		}
	}
	return err
}

// listeners returns those that a log has, and the ids of those that it should not. With decode it also asks the codec for URLs.
func (h *Hub) listeners(ctx context.Context, log *streambed.Info, decode bool) (live []Listener, gone []string, _ error) {
	stored, err := h.store.Listeners(ctx, protocol.ListenersRequest{Stream: log.ID})
	if err != nil {
		return nil, nil, err
	}
	for _, l := range stored.All {
		if l.Callback {
			c, err := parse[callback](l.ID, l.Data)
			if err != nil {
				return nil, nil, err
			}
			if c.EncodedURL != nil && decode {
				if c.URL, err = h.decode(ctx, log, c.EncodedURL); err != nil {
					c.URL = encodedURL
				}
			}
			live = append(live, Listener{ID: l.ID, URL: c.URL, Accepted: c.Told, Failures: c.Failures, LastFailure: c.LastFailure})
			continue
		}
		m, err := parse[member](l.ID, l.Data)
		if err != nil {
			return nil, nil, err
		}
		subs, err := h.store.Subscriptions(ctx, protocol.SubscriptionsRequest{Stream: m.Stream, Run: m.Run})
		if flow.Ignore(err, streambed.ErrNotFound) != nil {
			return nil, nil, err
		}
		if s := find(&subs, Key{log.Name.Channel, false, m.Number}); s != nil && !subs.Ended {
			live = append(live, Listener{ID: l.ID, Execution: Execution{streambed.OwnerWorkflow, m.Workflow, m.Run}, Accepted: s.Accepted})
		} else {
			gone = append(gone, l.ID)
		}
	}
	return live, gone, nil
}

// linksID is the listener of an owner's own stream that holds its links.
const linksID = "links"

// links are the linked channels that were first used during the owner's latest run.
// Those of earlier runs go on, and do not count against it.
type links struct {
	Run   string   `json:"run"`
	Names []string `json:"names"`
}

func linksOf(l *protocol.Listener, run string) (links, error) {
	if l.ID == linksID {
		if kept, err := parse[links](l.ID, l.Data); err != nil || kept.Run == run {
			return kept, err
		}
	}
	return links{Run: run}, nil
}

// link counts a new linked channel against its owner's run.
func (h *Hub) link(ctx context.Context, a *Address) error {
	owner, err := h.store.Create(ctx, a.ownerStream(), streambed.CreateOptions{Cluster: a.Cluster})
	for stored := (protocol.Listener{}); err == nil; {
		var l links
		switch l, err = linksOf(&stored, a.Owner.Run); {
		case err != nil || slices.Contains(l.Names, a.Name):
			return err
		case len(l.Names) >= protocol.MaxSubscriptions:
			return &streambed.LimitError{What: "linked channels of a run", Size: len(l.Names) + 1, Limit: protocol.MaxSubscriptions}
		}
		l.Names = append(l.Names, a.Name)
		stored.ID, stored.Data = linksID, encode(l)
		stored, err = h.store.SetListener(ctx, protocol.ListenerRequest{Stream: owner.ID, Listener: stored})
	}
	return err
}

package web

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/streambed/streambed"
)

// linkParameter is where a request has its link's token. An EventSource can send no header.
const linkParameter = "link"

var errLinkExpired = fmt.Errorf("%w: the link has expired", ErrUnauthorized)

// A Link lets whoever holds it read one stream, for a time. [LinkKeys] signs and checks it.
type Link struct {
	// Stream is the one that the link opens. An owned one needs its Namespace, and its Run or else AnyRun.
	Stream streambed.Name
	// AnyRun opens every stream that the owner's id has had or will have, in place of that of one run.
	// It suits an id that belongs to one user for good, such as a conversation's.
	AnyRun bool
	// Topics are the only ones whose records the link shows. Nil is all of them.
	Topics []string
	// Expires is when the link stops working, rounded down to a second. A read that is under way ends then.
	Expires time.Time
}

// validate refuses a link that could open more than its maker meant.
func (l *Link) validate() error {
	owned := l.Stream.Owner != streambed.OwnerNone
	switch err := l.Stream.Validate(); {
	case err != nil:
		return err
	case l.Stream.Channel != "":
		return fmt.Errorf("%w: a link opens a stream, not a channel", streambed.ErrInvalid)
	case !owned && (l.Stream.Namespace != "" || l.AnyRun):
		return fmt.Errorf("%w: a link to a standalone stream has no namespace and no runs", streambed.ErrInvalid)
	case owned && l.Stream.Namespace == "":
		return fmt.Errorf("%w: the link to %s needs its Namespace", streambed.ErrInvalid, l.Stream)
	case owned && (l.Stream.Run == "") != l.AnyRun:
		return fmt.Errorf("%w: an id can be reused, so the link to %s needs either a Run or AnyRun", streambed.ErrInvalid, l.Stream)
	case l.Topics != nil && len(l.Topics) == 0:
		return fmt.Errorf("%w: the link's list of topics is empty; for all topics, leave it nil", streambed.ErrInvalid)
	case len(l.Topics) > maxTopics:
		return &streambed.LimitError{What: "topics in a link", Size: len(l.Topics), Limit: maxTopics}
	}
	return (&streambed.ReadRequest{Topics: l.Topics}).Validate()
}

// opens returns nil if the link allows a read of these topics, or of all if there are none.
func (l *Link) opens(stream streambed.Name, topics []string) error {
	if l.AnyRun {
		stream.Run = ""
	}
	isOther := func(topic string) bool { return !slices.Contains(l.Topics, topic) }
	switch {
	case !time.Now().Before(l.Expires):
		return errLinkExpired
	case stream != l.Stream:
		return fmt.Errorf("%w: the link is for another stream", ErrForbidden)
	case l.Topics != nil && (len(topics) == 0 || slices.ContainsFunc(topics, isOther)):
		return fmt.Errorf("%w: the link is for other topics", ErrForbidden)
	}
	return nil
}

// admitByLink refuses a call that its link does not allow. A read that names no topics gets the link's.
func (c *call) admitByLink(action Action) error {
	link, err := c.options.LinkKeys.parse(c.query.Get(linkParameter))
	switch {
	case err != nil:
		return err
	case action != Read:
		return fmt.Errorf("%w: a link may only read", ErrForbidden)
	case c.query.Has("reuse") && link.Stream.Run != "":
		return fmt.Errorf("%w: the link is for one run's stream, so it cannot follow a reused id", ErrForbidden)
	}
	if !c.query.Has("topic") && link.Topics != nil {
		c.query["topic"] = link.Topics
	}
	c.link = &link
	return c.mayRead(c.name)
}

// endWithLink makes the call's request end when its link, if it has one, expires.
func (c *call) endWithLink() (release func()) {
	if c.link == nil {
		return func() {}
	}
	ctx, cancel := context.WithDeadlineCause(c.r.Context(), c.link.Expires, errLinkExpired)
	c.r = c.r.WithContext(ctx)
	return cancel
}

package provider

import (
	"cmp"
	"context"
	"fmt"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/outage"
	"github.com/streambed/streambed/provider/internal/lifecycle"
	"github.com/streambed/streambed/provider/internal/sdkhooks"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// An opened stream has been found, and has every task that the server had accepted by then.
type opened struct {
	p      *Provider
	client *temporal.Client
	info   streambed.Info
	codec  *codec
	// only is the run that the handle is pinned to, if any, as it was then.
	only *runBounds
	// guard is nil for a stream with no owner.
	guard func(context.Context) error
}

func (s Stream) usable() error {
	switch {
	case s.p == nil:
		return fmt.Errorf("%w: the zero Stream names nothing; get one from a Provider, or from ActivityStream in an activity", streambed.ErrInvalid)
	case s.only && (s.name.Owner != streambed.OwnerWorkflow || s.name.Run == ""):
		return fmt.Errorf("%w: OnlyRun needs a workflow's stream and a run id", streambed.ErrInvalid)
	case s.followsReuse && (s.name.Owner != streambed.OwnerWorkflow || s.only):
		return fmt.Errorf("%w: FollowReuse needs a workflow's stream, and does not go with OnlyRun", streambed.ErrInvalid)
	}
	return cmp.Or(s.p.invalid, context.Cause(s.p.process.Context))
}

func (s Stream) findClient() (*temporal.Client, error) {
	if err := s.usable(); err != nil {
		return nil, err
	}
	switch {
	case s.via == nil && s.client != nil:
		return s.client, nil
	case s.via == nil:
		return s.p.process.Clients.In(s.name.Namespace)
	}
	l := sdkhooks.LabelOf[link](s.via)
	if l == nil || l.p != s.p {
		return nil, fmt.Errorf("%w: the client given to Via does not have this provider", ErrNotOnClient)
	}
	if s.name.Namespace != "" && s.name.Namespace != l.client.Namespace {
		return nil, fmt.Errorf("%w: the client given to Via is in namespace %q, and the stream is of %s", streambed.ErrInvalid, l.client.Namespace, s.name)
	}
	return l.client, nil
}

// clientFor returns the stream's client, if it is safe for that use.
func (s Stream) clientFor(use lifecycle.Use) (*temporal.Client, error) {
	client, err := s.findClient()
	if err == nil && use == lifecycle.ToWrite && s.via == nil && s.client == nil {
		err = client.CheckDefault()
	}
	return client, err
}

func (s Stream) open(ctx context.Context, use lifecycle.Use) (*opened, error) {
	client, err := s.clientFor(use)
	if err != nil {
		return nil, err
	}
	o := &opened{p: s.p, client: client}
	if s.name.Owner == streambed.OwnerNone {
		o.info, err = s.p.process.Store.Lookup(ctx, s.name)
	} else {
		err = o.findOwned(ctx, s, use)
	}
	if err != nil {
		return nil, err
	}
	o.codec = newCodec(ctx, client, o.info.Name)
	return o, nil
}

func (o *opened) findOwned(ctx context.Context, s Stream, use lifecycle.Use) (err error) {
	s.name.Namespace = o.client.Namespace
	if err := s.name.Validate(); err != nil {
		return err
	}
	owners := s.p.owners
	o.info, err = owners.Open(ctx, o.client, lifecycle.OpenRequest{
		Name: s.name, Use: use, Running: s.running, Local: s.local, Activity: s.activity, BeginsAttempt: s.beginsAttempt,
	})
	if temporal.IsOutage(err) && ctx.Err() == nil {
		return fmt.Errorf("%w: %w", outage.Err, err)
	} else if err != nil {
		return err
	}
	o.guard = owners.Guard(o.client, o.info.ID)
	if s.only {
		o.only = &runBounds{run: s.name.Run}
		o.only.Range, err = owners.RunBounds(ctx, o.client, &o.info, s.name.Run)
	}
	return err
}

// withoutRun returns the same stream, pinned to no run.
func (o *opened) withoutRun() *opened {
	whole := *o
	whole.only = nil
	return &whole
}

// checkOwner sees to it that appends are refused once the stream's owner has closed.
func (o *opened) checkOwner(ctx context.Context) error {
	if o.guard == nil {
		return nil
	}
	if err := o.checkRun(ctx); err != nil {
		return err
	}
	return o.guard(ctx)
}
